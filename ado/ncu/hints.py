"""What a sparse report cannot tell, and the ncu flags that would."""

from ado.model.metrics import Metrics
from ado.model.vocabulary import Metric, metric
from ado.ncu.translation import uncounted_pipe

# The topic, metrics of which any one covers it, and the section that collects it.
_TOPICS: tuple[tuple[str, tuple[Metric, ...], str], ...] = (
    ("the duration", ("profile.time_us",), "SpeedOfLight"),
    ("how busy the units are", ("sol.sm_pct",), "SpeedOfLight"),
    ("registers and shared memory", ("launch.registers",), "LaunchStats"),
    ("occupancy", ("occupancy.theoretical_pct",), "Occupancy"),
    ("DRAM traffic", ("dram.bytes", "dram.gbps"), "MemoryWorkloadAnalysis"),
    ("hit rates", ("l2.hit_pct",), "MemoryWorkloadAnalysis"),
    ("FLOPs", ("compute.flops", "flops.fp32"), "SpeedOfLight_RooflineChart"),
    ("coalescing", ("global.sectors_ideal", "global.load.sectors_ideal"), "SourceCounters"),
    ("bank conflicts", ("shared.wavefronts_ideal",), "SourceCounters"),
    ("spills and atomics", ("local.load.requests",), "MemoryWorkloadAnalysis_Tables"),
    ("divergence", ("warp.active_threads",), "WarpStateStats"),
    ("stall reasons", (metric("stall.wait"),), "WarpStateStats"),
)


def hints(metrics: Metrics) -> list[str]:
    missing = [topic for topic in _TOPICS if metrics.find(*topic[1]) is None]
    notes = []
    if missing:
        topics = ", ".join(topic for topic, _, _ in missing)
        flags = " ".join(f"--section {section}" for section in dict.fromkeys(row[2] for row in missing))
        notes.append(
            f"Not in this report: {topics}. Collect them with `--set full`, or add `{flags}`; "
            "then import the .ncu-rep or `--page raw --csv`, since the details page leaves most of them out."
        )
    if pipe := uncounted_pipe(metrics):
        chart = "Tensor" if pipe == "tensor" else "Half"
        notes.append(
            f"The {pipe} pipe is at work, but the report does not count its operations, so the FLOPs are "
            f"unknown. Add `--section SpeedOfLight_Hierarchical{chart}RooflineChart`."
        )
    return notes

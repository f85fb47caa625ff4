"""A report's launches as profiles: one kernel on its own, or a whole sequence."""

from collections.abc import Sequence

from ado.model.metrics import Metrics
from ado.model.profile import LaunchProfile, Profile
from ado.model.vocabulary import Metric, metric
from ado.ncu.report import LaunchGroup, RawLaunch, Report
from ado.ncu.roofline import peak_tflops, roofs_of
from ado.ncu.translation import launch_profile, uncounted_pipe, uses_noisy_conflict_counter
from ado.system.units import format_time

_TIME: Metric = "profile.time_us"
_OF_THE_LONGEST = ("launch.", "occupancy.", "gpu.")
# Shares and rates are means, weighted by these metrics where every launch has them, else by time.
_WEIGHTS: dict[Metric, Metric] = {
    "l1.hit_pct": "l1.bytes",
    "l2.hit_pct": "l2.bytes",
    "warp.active_threads": "instructions.warp",
}
_WIDE_SPREAD = 1.25
# Compilers load constants with half-precision FMAs, which ncu counts as four FLOPs each.
_STRAY_FP16_FLOPS_PER_THREAD = 4 * 8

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


def kernel_profile(kernel: LaunchGroup, report: Report) -> Profile:
    """One launch, so that reports which caught different numbers of them still compare."""
    profile = _profile([kernel.typical], report)
    profile.metrics.put("profile.launches", kernel.count, "measured")
    if kernel.total_ns is not None:
        profile.metrics.put("profile.total_us", kernel.total_ns / 1e3, "measured")
    if kernel.count == 1 or kernel.range_ns is None:
        return profile
    shortest, longest = (value / 1e3 for value in kernel.range_ns)
    profile.metrics.put("profile.min_us", shortest, "measured")
    profile.metrics.put("profile.max_us", longest, "measured")
    which = "the median" if len(kernel.durations_ns) == kernel.count else "ncu's mean"
    spread = f"{format_time(shortest)} to {format_time(longest)}"
    profile.notes.insert(0, f"This is {which} of {kernel.count:,} launches, which took {spread}.")
    if longest > _WIDE_SPREAD * shortest:
        profile.warnings.append(
            f"The longest launch of this shape takes {longest / shortest:.1f}× the shortest: "
            "they may not all do the same work."
        )
    return profile


def sequence_profile(report: Report) -> Profile:
    """Of a report that was read as a sequence: counts are sums, and the time covers every launch."""
    return _profile([kernel.typical for kernel in report.kernels], report)


def _profile(launches: Sequence[RawLaunch], report: Report) -> Profile:
    parts = [launch_profile(launch) for launch in launches]
    longest = max(range(len(parts)), key=lambda index: parts[index].metrics.get(_TIME) or 0)
    metrics = _combined(parts, parts[longest].metrics)
    precision = _precision(metrics, launches[longest])
    roofs, borrowed = roofs_of(launches[longest], precision)
    notes = [*report.notes, *hints(metrics)]
    if borrowed:
        notes.append(
            f"The report has no {precision} ceiling; it is this GPU's published rate at the same clock."
        )
    if any(uses_noisy_conflict_counter(launch.counters) for launch in launches):
        notes.append("Bank conflicts come from the hardware's counter, which also counts other delays.")
    if any(launch.lines and not part.lines for launch, part in zip(launches, parts, strict=True)):
        notes.append("For source lines, compile with -lineinfo.")
    profile = Profile(metrics=metrics, launches=parts, roofs=roofs, precision=precision, notes=notes)
    profile.cache = report.cache
    if unreadable := [name for launch in launches for name in launch.unreadable]:
        more = f" and {len(unreadable) - 3} more" if len(unreadable) > 3 else ""
        profile.warnings.append(
            f"Left out, for want of a plausible number: {', '.join(unreadable[:3])}{more}."
        )
    return profile


def _combined(parts: Sequence[LaunchProfile], longest: Metrics) -> Metrics:
    metrics = Metrics()
    for name in dict.fromkeys(reading.name for part in parts for reading in part.metrics.readings()):
        own = len(parts) == 1 or name.startswith(_OF_THE_LONGEST)
        metrics.put(name, longest.get(name) if own else _over_all(name, parts), "measured")
    metrics.put("launch.count", len(parts), "measured")
    return metrics


def _over_all(name: Metric, parts: Sequence[LaunchProfile]) -> float | None:
    if name.startswith("flops.tensor"):
        return sum(part.metrics.get(name) or 0 for part in parts)
    values = _of_each(name, parts)
    if values is None:
        return None
    if not (name.endswith(("_pct", ".gbps")) or name.startswith(("stall.", "warp."))):
        return sum(values)
    for weights in (_of_each(_WEIGHTS.get(name, _TIME), parts), _of_each(_TIME, parts)):
        if weights and sum(weights) > 0:
            return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)
    return None


def _of_each(name: Metric, parts: Sequence[LaunchProfile]) -> list[float] | None:
    values = [part.metrics.values[name] for part in parts if name in part.metrics.values]
    return values if len(values) == len(parts) else None


def _precision(metrics: Metrics, launch: RawLaunch) -> str | None:
    """The one whose operations would take longest at its own ceiling."""
    if metrics.get("compute.flops") is None:
        return None
    prefix = "flops."
    counts = {
        name.removeprefix(prefix): n for name, n in metrics.values.items() if name.startswith(prefix) and n
    }
    threads = (metrics.get("launch.blocks") or 0) * (metrics.get("launch.threads") or 0)
    if len(counts) > 1 and counts.get("fp16", 0) <= _STRAY_FP16_FLOPS_PER_THREAD * threads:
        counts.pop("fp16", None)
    peaks = peak_tflops(launch.counters)
    if not counts.keys() <= peaks.keys():
        peaks = {name: roofs.tflops.get(name, 0) for name in counts if (roofs := roofs_of(launch, name)[0])}
    if all(peaks.get(name) for name in counts):
        return max(counts, key=lambda name: counts[name] / peaks[name], default="fp32")
    return max(counts, key=counts.__getitem__)


def hints(metrics: Metrics) -> list[str]:
    """What a sparse report cannot tell, and the ncu flags that would."""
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

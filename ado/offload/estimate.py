"""What a GPU would gain for one candidate: the ceiling, the break-even batch, and the gain for the run."""

import math
from dataclasses import dataclass, field
from typing import Literal

from ado.analysis.gains import amdahl
from ado.offload.config import Candidate, CpuFigures, GpuFigures
from ado.system.units import format_number, format_speedup, format_time

SMALL_SHARE = 0.1
FAR_BELOW_ROOF_PCT = 25.0
_ABOVE_ROOF_PCT = 110.0

Limit = Literal["memory", "compute"]
Verdict = Literal["offload", "marginal", "batch_first", "never", "unknown"]


@dataclass
class Projection:
    """Times are for one item, but for `call_us`. Whatever the config does not allow to be known is None."""

    share: float | None
    call_us: float  # what a call costs before its first item
    transfer_us: float
    bound: Limit | None = None  # on the CPU
    ceiling: float | None = None
    cpu_us: float | None = None
    cpu_pct_of_roof: float | None = None
    gpu_us: float | None = None
    break_even: float | None = None  # the batch at which both take the same time
    practical_batch: int | None = None
    speedup: float | None = None
    end_to_end: float | None = None
    score: float | None = None
    verdict: Verdict = "unknown"
    warnings: list[str] = field(default_factory=list)

    def times_us(self, batch: float) -> tuple[float, float] | None:
        """Of one call, on the CPU and on the GPU."""
        if self.cpu_us is None or self.gpu_us is None:
            return None
        return batch * self.cpu_us, self.call_us + batch * (self.gpu_us + self.transfer_us)


def estimate(candidate: Candidate, cpu: CpuFigures, gpu: GpuFigures, margin: float = 2.0) -> Projection:
    """`candidate.share` and `.bound` already hold what the profile and `perf stat` gave."""
    pcie_gbps = gpu.pcie_gbps or math.inf  # known wherever a candidate transfers anything
    found = Projection(
        share=candidate.share,
        call_us=candidate.launches * (gpu.launch_us or 0.0) + candidate.call_bytes / pcie_gbps / 1e3,
        transfer_us=candidate.transfer_bytes / pcie_gbps / 1e3,
    )
    _from_rooflines(found, candidate, cpu, gpu)
    if found.cpu_us and candidate.speedup and not candidate.gpu_us:
        found.gpu_us = found.cpu_us / candidate.speedup
    elif found.cpu_us and found.ceiling and not found.gpu_us:
        found.gpu_us = found.cpu_us / found.ceiling
    _with_overheads(found, candidate, margin)
    if found.share is not None and found.speedup is not None:
        found.end_to_end = amdahl(found.share, found.speedup)
        found.score = found.share * found.speedup * candidate.frequency / candidate.days
    found.verdict = _verdict(found, candidate)
    if found.verdict == "never" and found.score is not None:
        found.score = 0.0
    found.warnings += _warnings(found, candidate)
    return found


def _floors_us(candidate: Candidate, roofs: CpuFigures) -> dict[Limit, float]:
    """The least time for an item under each roof that is known."""
    floors: dict[Limit, float] = {}
    if candidate.bytes and roofs.gbps:
        floors["memory"] = candidate.bytes / roofs.gbps / 1e3
    if candidate.flops and roofs.tflops:
        floors["compute"] = candidate.flops / roofs.tflops / 1e6
    return floors


def _from_rooflines(found: Projection, candidate: Candidate, cpu: CpuFigures, gpu: GpuFigures) -> None:
    on_cpu, on_gpu = _floors_us(candidate, cpu), _floors_us(candidate, gpu)
    by_intensity = max(on_cpu, key=on_cpu.__getitem__, default=None)
    found.bound = candidate.bound or by_intensity
    if candidate.bound and len(on_cpu) == 2 and candidate.bound != by_intensity:
        found.warnings.append(
            f"It is {candidate.bound}-bound as it runs today, but its intensity would make tuned code "
            f"{by_intensity}-bound. The ceiling is for tuned code."
        )
    cpu_floor, gpu_floor = max(on_cpu.values(), default=None), max(on_gpu.values(), default=None)
    if cpu_floor and gpu_floor:
        found.ceiling = cpu_floor / gpu_floor
    elif found.bound:
        ours, theirs = (cpu.gbps, gpu.gbps) if found.bound == "memory" else (cpu.tflops, gpu.tflops)
        found.ceiling = theirs / ours if ours and theirs else None
    found.cpu_us, found.gpu_us = candidate.cpu_us or cpu_floor, candidate.gpu_us or gpu_floor
    if candidate.cpu_us and cpu_floor:
        found.cpu_pct_of_roof = 100 * cpu_floor / candidate.cpu_us


def _with_overheads(found: Projection, candidate: Candidate, margin: float) -> None:
    if found.cpu_us is None:
        found.speedup = candidate.speedup or found.ceiling
        return
    if found.gpu_us is None:
        return
    per_item = found.gpu_us + found.transfer_us
    if found.cpu_us > per_item:  # or the GPU never catches up
        found.break_even = found.call_us / (found.cpu_us - per_item)
        found.practical_batch = max(1, math.ceil(round(margin * found.break_even, 9)))
    found.speedup = found.cpu_us / (per_item + (found.call_us / candidate.batch if candidate.batch else 0))
    if found.ceiling and found.ceiling >= 1 and not (candidate.speedup or candidate.gpu_us):
        # The rest would come from tuning, which needs no GPU.
        found.speedup = min(found.speedup, found.ceiling)


def _verdict(found: Projection, candidate: Candidate) -> Verdict:
    if found.cpu_us and found.transfer_us >= found.cpu_us:
        return "never"
    if found.speedup is None:
        return "unknown"
    if found.break_even is None and found.speedup <= 1:
        return "never"
    if candidate.batch and found.practical_batch and candidate.batch < found.practical_batch:
        return "batch_first"
    return "marginal" if found.share is not None and found.share < SMALL_SHARE else "offload"


def _warnings(found: Projection, candidate: Candidate) -> list[str]:
    warnings = []
    if found.share is not None and found.share < SMALL_SHARE:
        warnings.append(
            f"It takes {found.share:.1%} of the run, under {SMALL_SHARE:.0%}: even if it took no time, "
            f"the run would gain {format_speedup(amdahl(found.share, math.inf))}."
        )
    if (pct := found.cpu_pct_of_roof) and found.cpu_us and pct < FAR_BELOW_ROOF_PCT:
        warnings.append(
            f"The CPU baseline is far below its own roof, at {format_number(pct)}%: tuned CPU code "
            f"could take {format_time(found.cpu_us * pct / 100)} an item, {format_speedup(100 / pct)} "
            "faster. Try that first."
        )
    if pct and pct > _ABOVE_ROOF_PCT:
        warnings.append(
            f"`cpu_us` means {pct:.0f}% of the CPU's roof: a cache held the data, or the counts are high."
        )
    if found.speedup and found.ceiling and found.speedup > 1.05 * found.ceiling:
        warnings.append(
            f"A speedup of {format_speedup(found.speedup)} is above the ceiling of "
            f"{format_speedup(found.ceiling)}, so it holds only against untuned CPU code."
        )
    if found.cpu_us is None and (candidate.transfer_bytes or candidate.call_bytes or candidate.batch):
        warnings.append(
            "Launches and transfers are left out: weighing them needs `cpu_us`, or `flops` and `bytes`."
        )
    return warnings

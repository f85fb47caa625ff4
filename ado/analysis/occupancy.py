"""Theoretical occupancy: how many of a kernel's warps fit on one SM, and what stops more."""

from dataclasses import dataclass

from ado.hardware.architectures import (
    MAX_REGISTERS,
    MAX_THREADS,
    REGISTER_GRANULARITY,
    REGISTERS_PER_SM,
    WARP,
    Architecture,
)
from ado.hardware.device import Gpu
from ado.model.metrics import Metrics
from ado.model.vocabulary import Metric, metric


@dataclass(frozen=True)
class Occupancy:
    limits: dict[str, int]  # blocks per SM that each resource allows; an unused resource is left out
    warps_per_block: int
    max_warps: int

    @property
    def blocks(self) -> int:
        """Per SM. 0 means that the kernel cannot be launched."""
        return min(self.limits.values())

    @property
    def warps(self) -> int:
        return self.blocks * self.warps_per_block

    @property
    def pct(self) -> float:
        return 100 * self.warps / self.max_warps


def occupancy(facts: Architecture, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    """`registers` is per thread, and `shared_bytes` per block, static and dynamic."""
    warps = _round_up(threads, WARP) // WARP
    limits = {"warps": facts.max_warps // warps if threads <= MAX_THREADS else 0, "blocks": facts.max_blocks}
    if registers:
        limits["registers"] = _register_limit(facts, warps, registers)
    if allocated := _round_up(shared_bytes + facts.shared_reserved, facts.shared_granularity):
        limits["shared"] = facts.shared_bytes // allocated
    return Occupancy(limits, warps, facts.max_warps)


def best_block(facts: Architecture, registers: int, shared_bytes: int) -> int | None:
    """The largest block with the highest occupancy, if registers and shared memory stay as they are."""
    sizes = range(MAX_THREADS, 0, -WARP)
    best = max(sizes, key=lambda threads: occupancy(facts, threads, registers, shared_bytes).warps)
    return best if occupancy(facts, best, registers, shared_bytes).warps else None


def launch_metrics(gpu: Gpu, blocks: int, threads: int, registers: int, shared_bytes: int) -> Metrics:
    """All of `launch.*` and `occupancy.*` that follows from a launch's shape and resources."""
    fit = occupancy(gpu.architecture, threads, registers, shared_bytes)
    values: dict[Metric, float | None] = {
        "launch.blocks": blocks,
        "launch.threads": threads,
        "launch.registers": registers,
        "launch.shared_bytes": shared_bytes,
        "launch.waves": blocks / (fit.blocks * gpu.sms) if fit.blocks else None,
        "occupancy.theoretical_pct": fit.pct,
        "occupancy.best_block": best_block(gpu.architecture, registers, shared_bytes),
        **{metric(f"occupancy.limit.{resource}"): limit for resource, limit in fit.limits.items()},
    }
    metrics = Metrics()
    for name, value in values.items():
        metrics.put(name, value, "counted")
    return metrics


def _register_limit(facts: Architecture, warps: int, registers: int) -> int:
    per_warp = _round_up(registers * WARP, REGISTER_GRANULARITY)
    # A launch is admitted as if its warps were spread evenly over four schedulers.
    if registers > MAX_REGISTERS or per_warp * _round_up(warps, 4) > REGISTERS_PER_SM:
        return 0
    return REGISTERS_PER_SM // facts.schedulers // per_warp * facts.schedulers // warps


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple

"""One launch's counters in ado's vocabulary."""

import math

from ado.model.metrics import Metrics
from ado.model.profile import LaunchProfile
from ado.model.vocabulary import Metric, metric
from ado.ncu import arithmetic, traffic
from ado.ncu.accesses import Found, accesses
from ado.ncu.activity import stall_shares, unit_shares
from ado.ncu.labels import ACTIVE, ELAPSED
from ado.ncu.report import DURATION, Counters, Launch

_AS_THEY_ARE: dict[Metric, tuple[str, ...]] = {
    "sol.sm_pct": ("sm__throughput" + ELAPSED,),
    "sol.memory_pct": ("gpu__compute_memory_throughput" + ELAPSED,),
    "l1.hit_pct": ("l1tex__t_sector_hit_rate.pct",),
    "l2.hit_pct": ("lts__t_sector_hit_rate.pct",),
    "warp.active_threads": ("smsp__thread_inst_executed_per_inst_executed.ratio",),
    "launch.waves": ("launch__waves_per_multiprocessor",),
    "occupancy.theoretical_pct": ("sm__maximum_warps_per_active_cycle_pct",),
    "occupancy.achieved_pct": ("sm__warps_active" + ACTIVE,),
}
_COUNTS: dict[Metric, tuple[str, ...]] = {
    "instructions.warp": ("smsp__inst_executed.sum", "sm__inst_executed.sum", "inst_executed"),
    "instructions.thread": ("smsp__thread_inst_executed.sum", "thread_inst_executed"),
    "launch.registers": ("launch__registers_per_thread",),
    "occupancy.limit.registers": ("launch__occupancy_limit_registers",),
    "occupancy.limit.shared": ("launch__occupancy_limit_shared_mem",),
    "occupancy.limit.warps": ("launch__occupancy_limit_warps",),
    "occupancy.limit.blocks": ("launch__occupancy_limit_blocks",),
    "gpu.l2_bytes": ("device__attribute_l2_cache_size",),
}
_BUSY_PIPE_PCT = {"tensor": 1.0, "fp16": 10.0}  # compilers also use the fp16 pipe to move values


def launch_profile(launch: Launch) -> LaunchProfile:
    metrics = Metrics()
    for name, value in _rates(launch.counters):
        metrics.put(name, None if value is None else float(value), "measured")
    for name, value in (*_counts(launch), *accesses(launch)):
        if value is not None and math.isfinite(value):
            metrics.put(name, round(value), "measured")
    counted = {name: value for name, value in metrics.values.items() if name.startswith("flops.")}
    if counted and not uncounted_pipe(metrics):
        metrics.put("compute.flops", sum(counted.values()), "measured")
    lines = [line for line in launch.lines if line.line]
    return LaunchProfile(name=launch.name, grid=launch.grid, block=launch.block, metrics=metrics, lines=lines)


def uncounted_pipe(metrics: Metrics) -> str | None:
    """A pipe that was at work, though the report has no count of its operations."""
    for pipe, threshold in _BUSY_PIPE_PCT.items():
        counted = any(name.startswith(f"flops.{pipe}") and value for name, value in metrics.values.items())
        if (metrics.get(metric(f"unit.{pipe}_pct")) or 0) > threshold and not counted:
            return pipe
    return None


def _rates(counters: Counters) -> Found:
    yield "profile.time_us", _over(counters.get(DURATION) or None, 1e3)
    for name, sources in _AS_THEY_ARE.items():
        yield name, counters.first(*sources)
    yield "dram.gbps", _over(traffic.dram_rate(counters), 1e9)
    # The percentage is printed with two more digits than the rate.
    issued = _over(counters.get("smsp__issue_active" + ACTIVE), 100)
    yield (
        "warp.issue_rate",
        counters.get("smsp__issue_active.avg.per_cycle_active") if issued is None else issued,
    )
    yield from ((metric(f"unit.{unit}_pct"), share) for unit, share in unit_shares(counters))
    yield from ((metric(f"stall.{reason}"), share) for reason, share in stall_shares(counters).items())
    yield "gpu.clock_mhz", _over(arithmetic.sm_hertz(counters), 1e6)
    yield "gpu.memory_clock_mhz", _over(counters.get("dram__cycles_elapsed.avg.per_second"), 1e6)


def _counts(launch: Launch) -> Found:
    counters = launch.counters
    for name, sources in _COUNTS.items():
        yield name, counters.first(*sources)
    yield "launch.blocks", math.prod(launch.grid) if launch.grid else counters.get("launch__grid_size")
    yield "launch.threads", math.prod(launch.block) if launch.block else counters.get("launch__block_size")
    shared = ("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic")
    yield "launch.shared_bytes", counters.total(*shared)
    yield "gpu.sms", traffic.sm_count(counters)
    yield "dram.bytes", traffic.dram_bytes(counters)
    yield "dram.read_bytes", traffic.dram_part(counters, "read")
    yield "dram.write_bytes", traffic.dram_part(counters, "write")
    yield "l2.bytes", traffic.l2_bytes(counters)
    yield "l1.bytes", traffic.l1_bytes(counters)
    for precision, count in arithmetic.flops(counters).items():
        # A chip has a dozen tensor formats, and a kernel uses one.
        if count or not precision.startswith("tensor"):
            yield metric(f"flops.{precision}"), count


def _over(value: float | None, divisor: float) -> float | None:
    return None if value is None else value / divisor

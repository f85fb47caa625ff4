"""Every metric's name, as a type: a misspelt one fails mypy, and so cannot silence a rule.

docs/findings.md gives their meanings. A modelled value has the same name behind `model.`.
"""

from typing import Literal, NewType, get_args

MODEL_PREFIX = "model."

Listed = Literal[
    "time.p50_us", "time.p90_us", "time.p99_us", "time.wall_us", "time.cv",
    "time.kernel_us", "time.copy_us", "time.host_us", "time.samples", "time.processes", "time.discarded",
    "sustained.time_us", "sustained.clock_mhz", "sustained.joules",
    "time_us", "model.time_us", "time.geomean_us",
    "profile.time_us", "profile.launches", "profile.total_us", "profile.min_us", "profile.max_us",
    "convert.time_us", "transfer.h2d_us", "transfer.d2h_us", "transfer.h2d_bytes", "transfer.d2h_bytes",
    "check.max_error", "check.tolerance_used_pct", "check.calls",
    "work.flops", "work.bytes", "work.footprint_bytes",

    "global.load.requests", "global.load.sectors", "global.load.sectors_ideal",
    "global.store.requests", "global.store.sectors", "global.store.sectors_ideal",
    "global.sectors", "global.sectors_ideal",
    "local.load.requests", "local.load.sectors", "local.store.requests", "local.store.sectors",
    "shared.requests", "shared.wavefronts", "shared.wavefronts_ideal",
    "shared.wgmma_bytes", "shared.remote_bytes", "tma.load_bytes", "tma.store_bytes", "tma.stages",
    "tma.load_lines",
    "global.split_sectors", "global.refetched_sectors", "constant.requests", "constant.addresses",
    "atomics.global.requests", "atomics.global.conflicts", "atomics.global.hottest",
    "atomics.global.hottest_slice", "atomics.shared.requests", "atomics.shared.conflicts",
    "dram.bytes", "dram.read_bytes", "dram.write_bytes", "dram.gbps",
    "l2.bytes", "l2.hit_pct", "l1.bytes", "l1.lines", "l1.hit_pct",

    "compute.flops", "compute.tflops", "compute.wgmma_flops", "flops.fp16", "flops.fp32", "flops.fp64",
    "sol.sm_pct", "sol.memory_pct",
    "unit.dram_pct", "unit.l2_pct", "unit.atomic_pct", "unit.l1_pct", "unit.lsu_pct", "unit.issue_pct",
    "unit.fp16_pct", "unit.fp32_pct", "unit.fp64_pct", "unit.alu_pct", "unit.xu_pct", "unit.tensor_pct",
    "unit.constant_pct",
    "instructions.warp", "instructions.thread", "instructions.fp64", "instructions.convert_fp64",
    "warp.samples", "warp.active_threads", "warp.issue_rate",

    "launch.count", "launch.blocks", "launch.threads", "launch.registers", "launch.shared_bytes",
    "launch.spill_bytes", "launch.waves",
    "occupancy.theoretical_pct", "occupancy.achieved_pct", "occupancy.best_block",
    "occupancy.limit.registers", "occupancy.limit.shared", "occupancy.limit.warps", "occupancy.limit.blocks",
    "sample.blocks_pct",
    "gpu.sms", "gpu.l2_bytes", "gpu.clock_mhz", "gpu.memory_clock_mhz", "gpu.power_limit_w",
    "gpu.other_processes",
    "roofline.intensity", "roofline.ridge", "roofline.floor_us", "roofline.pct_of_roof", "roofline.headroom",

    "timeline.span_us", "timeline.busy_us", "timeline.idle_us", "timeline.capture_us", "timeline.gpus",
    "timeline.startup_us", "timeline.steady_us", "timeline.transfer_exposed_us", "timeline.nccl_exposed_us",
    "timeline.kernel_count", "timeline.kernel_us", "timeline.top_kernel_pct", "timeline.pareto_kernels",
    "timeline.memcpy_count", "timeline.memcpy_us", "timeline.memset_count", "timeline.memset_us",
    "timeline.nccl_count", "timeline.nccl_us", "timeline.graph_count", "timeline.graph_us",
    "timeline.h2d.time_us", "timeline.h2d.bytes", "timeline.h2d.gbps",
    "timeline.d2h.time_us", "timeline.d2h.bytes", "timeline.d2h.gbps",
    "timeline.d2d.time_us", "timeline.d2d.bytes", "timeline.d2d.gbps",
    "timeline.peer.time_us", "timeline.peer.bytes", "timeline.peer.gbps",

    "cpu.samples", "cpu.sampled_us", "cpu.threads", "cpu.top_function_pct",
    "cpu.cycles", "cpu.instructions", "cpu.ipc", "cpu.elapsed_us", "cpu.task_clock_us",
    "cpu.cache_miss_pct", "cpu.llc_miss_pct", "cpu.branch_miss_pct",
    "cpu.retiring_pct", "cpu.bad_speculation_pct", "cpu.frontend_bound_pct", "cpu.backend_bound_pct",
    "cpu.memory_bound_pct", "cpu.core_bound_pct",
    "offload.share_pct", "offload.cpu_us", "offload.gpu_us", "offload.call_us", "offload.transfer_us",
    "offload.ceiling", "offload.speedup", "offload.end_to_end", "offload.score",
    "offload.break_even", "offload.found_break_even", "offload.practical_batch",
]  # fmt: skip

# A name that is known only at run time: one that a user gave, that a record holds, or that `metric` checked.
Key = NewType("Key", str)
Metric = Listed | Key

NAMES = frozenset(get_args(Listed))
# Each chip and each version of ncu may add stall reasons and tensor formats.
_OPEN_FAMILIES = ("stall.", "flops.")


def metric(name: str) -> Key:
    """Check a name that code puts together, as in `metric(f"unit.{unit}_pct")`."""
    plain = name.removeprefix(MODEL_PREFIX)
    if plain not in NAMES and not plain.startswith(_OPEN_FAMILIES):
        raise ValueError(f"there is no metric {name}")
    return Key(name)

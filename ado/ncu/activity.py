"""How busy each unit was, and what the warps waited for."""

import re
from collections.abc import Iterator

from ado.ncu.labels import ACTIVE, ELAPSED
from ado.ncu.report import Counters

# Where a unit has several metrics, the first that the report holds.
_UNITS = {
    "dram": ("gpu__dram_throughput", "dram__throughput"),
    "l2": ("lts__throughput",),
    "l1": ("l1tex__throughput",),
    "issue": ("sm__issue_active", "smsp__issue_active", "sm__inst_issued"),
    "fp32": ("sm__pipe_fma_cycles_active", "sm__inst_executed_pipe_fma"),
    "fp64": ("sm__pipe_fp64_cycles_active", "sm__inst_executed_pipe_fp64"),
    "fp16": (
        "sm__pipe_fp16_cycles_active",
        "sm__inst_executed_pipe_fp16",
        "sm__inst_executed_pipe_fma_type_fp16",
    ),
    "alu": ("sm__pipe_alu_cycles_active", "sm__inst_executed_pipe_alu"),
    "xu": ("sm__inst_executed_pipe_xu",),
    "lsu": ("sm__inst_executed_pipe_lsu",),
    "tensor": (
        "sm__pipe_tensor_cycles_active_v2",  # Ada's
        "sm__pipe_tensor_cycles_active",
        "sm__pipe_tensor_op_hmma_cycles_active",
        "sm__pipe_tensor_subpipe_hmma_cycles_active",
        "sm__inst_executed_pipe_tensor_op_hmma",
    ),
    "atomic": ("lts__d_atomic_input_cycles_active",),
}
_BUSIEST_ATOMIC_SLICE = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"

_CYCLES_PER_ISSUE = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
_SHARE_OF_WARPS = re.compile(r"smsp__warp_issue_stalled_(\w+)_per_warp_active\.pct")
_SAMPLES = re.compile(r"smsp__pcsamp_warps_issue_stalled_(\w+)(?<!_not_issued)")
_FEWEST_REASONS = 15  # every chip has more, so fewer are a selection whose sum means nothing


def unit_shares(counters: Counters) -> Iterator[tuple[str, float]]:
    """In percent of the whole duration. ncu gives some over the cycles in which an SM had work."""
    active, elapsed = counters.get("sm__cycles_active.avg"), counters.get("gpc__cycles_elapsed.max")
    busy = min(active / elapsed, 1.0) if active and elapsed else 1.0
    for unit, names in _UNITS.items():
        over_elapsed = counters.first(*(name + ELAPSED for name in names))
        over_active = counters.first(*(name + ACTIVE for name in names))
        if unit == "atomic":
            over_elapsed = counters.get(_BUSIEST_ATOMIC_SLICE, over_elapsed)
        if over_elapsed is not None:
            yield unit, over_elapsed
        elif over_active is not None:
            yield unit, over_active * busy


def stall_shares(counters: Counters) -> dict[str, float]:
    """In percent of the warps' cycles, by reason."""
    cycles = _by_reason(counters, _CYCLES_PER_ISSUE)
    total = counters.get("smsp__average_warp_latency_per_inst_issued.ratio")
    if cycles and total:
        return {reason: 100 * count / total for reason, count in cycles.items()}
    return _shares(cycles) or _by_reason(counters, _SHARE_OF_WARPS) or _shares(_by_reason(counters, _SAMPLES))


def _shares(counts: dict[str, float]) -> dict[str, float]:
    total = sum(counts.values())
    if len(counts) < _FEWEST_REASONS or total <= 0:
        return {}
    return {reason: 100 * count / total for reason, count in counts.items()}


def _by_reason(counters: Counters, pattern: re.Pattern[str]) -> dict[str, float]:
    matches = ((pattern.fullmatch(name), value) for name, value in counters.items() if "stalled" in name)
    return {
        found[1].replace("no_instructions", "no_instruction"): value
        for found, value in matches
        if found and found[1].isascii() and len(found[1]) < 40
    }

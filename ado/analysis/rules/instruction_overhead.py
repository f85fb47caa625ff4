"""Most instructions do something other than the arithmetic: indices, loops, conversions, narrow accesses."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import Advice
from ado.hardware.architectures import SECTOR_BYTES, WARP
from ado.system.units import format_number

_PIPES = ("issue", "alu", "xu", "lsu")
_NEARLY = 0.8  # as busy as the busiest unit
_MOSTLY = 0.5
_REMOVABLE = 0.5  # of the overhead, by unrolling and by wider accesses
_WIDE_BYTES = 8
_PACING = 0.3  # with every pipe less busy than this, instructions are not what takes the time


def check(load: Load) -> Advice | None:
    instructions = load.value("instructions.warp")
    if not instructions or load.value("flops.fp32") is None:
        return None
    busiest = max(_PIPES, key=load.pressure)
    if load.pressure(busiest) < _PACING or load.units[busiest] < _NEARLY * load.peak:
        return None
    lanes = load.value("warp.active_threads") or WARP
    # At the least: a multiply-add gives two FLOPs, and a pair of halves four.
    arithmetic = (load.total("flops.fp32", "flops.fp64") / 2 + load.total("flops.fp16") / 4) / lanes
    overhead = traffic.remaining(instructions, arithmetic)
    if overhead < _MOSTLY:
        return None
    kept = 1 - _REMOVABLE * overhead
    scales = {"issue": kept, "alu": 1 - _REMOVABLE, "xu": 1 - _REMOVABLE}
    evidence = f"{load.busy(busiest)}, with {_per_flop(load, instructions * lanes)}"
    fix = "Give each thread more work, hoist index arithmetic and division out of loops, and unroll."
    requests = load.total(*traffic.GLOBAL_REQUESTS)
    ideal = traffic.ideal_sectors(load)
    if requests and 0 < (width := ideal * SECTOR_BYTES / requests / lanes) < _WIDE_BYTES:
        scales["lsu"] = 1 - _REMOVABLE
        evidence += f"; a global access moves {format_number(width)} bytes per thread"
        fix += " Load and store 16 bytes at a time (float4)."
    if busiest == "xu":
        fix = "Avoid conversions and divisions in the inner loop; use the fast intrinsics where they suffice."
    return Advice(
        "instruction_overhead",
        load.gain(scales, overlap=1 / kept),
        evidence,
        fix,
        counter="instructions.warp",
        location=load.hottest_line(lambda line: total(line, "instructions.warp")),
    )


def _per_flop(load: Load, thread_instructions: float) -> str:
    flops = load.total("flops.fp32", "flops.fp64", "flops.fp16")
    if not flops or load.units.get("tensor"):
        return f"{load.show('instructions.warp')} warp instructions"
    return f"{format_number(thread_instructions / flops)} instructions per FLOP where 0.5 is the least"

"""Schedulers often have no warp to issue, and one reason accounts for much of the waiting."""

from ado.analysis.load import Load, total
from ado.analysis.rules.advice import Advice
from ado.model.vocabulary import metric

_DOMINANT_PCT = 30.0
_STARVED = 0.8  # instructions per scheduler and cycle
_REMOVABLE = 0.5  # a stall is a symptom: its warps go on to wait for something else

# What warps wait for, and what helps. `selected` and `not_selected` are no stalls: those warps are ready.
REASONS = {
    "long_scoreboard": (
        "a global, local or texture load",
        "Issue several independent loads before the first use, widen them, or prefetch with cp.async.",
    ),
    "short_scoreboard": (
        "shared memory or a special function",
        "Remove bank conflicts, load shared values earlier, and keep reused ones in registers.",
    ),
    "barrier": (
        "the rest of their block at a barrier",
        "Even out the work before __syncthreads, use smaller blocks, or use shuffles within a warp.",
    ),
    "mio_throttle": (
        "room in the queue of shared-memory and special instructions",
        "Use fewer and wider shared accesses, and keep reused values in registers.",
    ),
    "lg_throttle": (
        "room in the queue of global and local accesses",
        "Use fewer and wider accesses, coalesce them, and remove local memory.",
    ),
    "tex_throttle": (
        "room in the queue of texture instructions, which also carries fp64 on graphics chips",
        "Use fewer texture fetches, or less double precision.",
    ),
    "math_pipe_throttle": (
        "a math pipe that is full",
        "Move work to another pipe or precision, or do less of it.",
    ),
    "wait": (
        "the result of their previous arithmetic instruction",
        "Break up dependent chains with several accumulators, or run more warps.",
    ),
    "no_instruction": (
        "an instruction fetch",
        "Unroll less and jump less; in a very short kernel, give each block more work.",
    ),
    "imc_miss": (
        "constants or kernel parameters that are not in the cache yet",
        "Let a warp read one constant address at a time; in a very short kernel, give each block more work.",
    ),
    "branch_resolving": ("a branch's target", "Unroll short loops, and replace short branches by selects."),
    "membar": ("a memory fence", "Remove fences, or narrow their scope to the block."),
    "drain": (
        "their last stores, after exiting",
        "Coalesce the final stores, or spread them over the kernel.",
    ),
    "dispatch_stall": ("the dispatcher, often for register ports", "Vary the mix of instructions."),
    "sleeping": ("the end of a sleep or a yield", "Shorten __nanosleep, and poll less."),
    "gmma": ("a warpgroup's matrix multiply", "Keep more wgmma groups in flight before waiting for one."),
    "misc": ("the hardware, for no named reason", "Look at the samples by instruction in Nsight Compute."),
}


def check(load: Load) -> Advice | None:
    reason = max(REASONS, key=lambda name: load.total(metric(f"stall.{name}")))
    pct, rate = min(100.0, load.total(metric(f"stall.{reason}"))), load.value("warp.issue_rate")
    if pct < _DOMINANT_PCT or (rate is not None and rate >= _STARVED):
        return None
    meaning, fix = REASONS[reason]
    evidence = f"Warps spend {pct:.0f}% of their cycles waiting for {meaning} ({reason})"
    if rate is not None:
        evidence += f", and a scheduler issues in {rate:.0%} of its cycles"
    gain = load.gain({}, overlap=1 / (1 - _REMOVABLE * pct / 100))
    location = load.hottest_line(lambda line: total(line, "warp.samples"))
    return Advice("stall", gain, evidence, fix, metric(f"stall.{reason}"), location, glaring=gain is None)

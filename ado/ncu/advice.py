"""The default page prints no sector, wavefront, stall or pipe metrics, but its advice quotes the worst."""

import re
from collections.abc import Iterator

from ado.ncu.labels import ACTIVE, ELAPSED

_EXCESS = re.compile(r"total of (\d{1,19}) excessive (sectors|wavefronts) \(\d+% of the total (\d{1,19}) ")
_TOTALS = {"sectors": "memory_l2_theoretical_sectors_global", "wavefronts": "memory_l1_wavefronts_shared"}

_STALL = re.compile(r"each warp of this \w+ spends (\d+\.\d) cycles being stalled (.{0,110})")
_REASONS = {
    "CTA barrier": "barrier",
    "branch target": "branch_resolving",
    "dispatch stall": "dispatch_stall",
    "after EXIT": "drain",
    "constant cache": "imc_miss",
    "local and global": "lg_throttle",
    "local/global": "lg_throttle",
    "dependency on a L1TEX": "long_scoreboard",
    "dependency on a MIO": "short_scoreboard",
    "dependency on an MIO": "short_scoreboard",
    "execution pipe": "math_pipe_throttle",
    "math pipe": "math_pipe_throttle",
    "memory barrier": "membar",
    "MIO (memory input/output) instruction queue": "mio_throttle",
    "MIO instruction queue": "mio_throttle",
    "instruction cache miss": "no_instruction",
    "micro scheduler": "not_selected",
    "sleep state": "sleeping",
    "queue for texture": "tex_throttle",
    "fixed latency": "wait",
}

_PIPE = re.compile(
    r"\b(FP64|FMA|ALU|Tensor) is the highest-utilized pipeline \((\d+\.\d)%\)( based on elapsed)?"
)


def quoted_metrics(advice: str) -> Iterator[tuple[str, str, str]]:
    """Names, units and values. ncu's rules write their numbers the same way in every locale."""
    for excess, kind, total in _EXCESS.findall(advice):
        yield _TOTALS[kind], "", total
        yield _TOTALS[kind] + "_ideal", "", str(int(total) - int(excess))
    for cycles, cause in _STALL.findall(advice):
        sentence = cause.partition(". ")[0]
        if reason := next((name for phrase, name in _REASONS.items() if phrase in sentence), None):
            yield f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio", "inst", cycles
    for pipe, share, elapsed in _PIPE.findall(advice):
        yield f"sm__pipe_{pipe.lower()}_cycles_active{ELAPSED if elapsed else ACTIVE}", "%", share

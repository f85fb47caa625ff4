"""Threads of a warp ask one shared-memory bank for different words."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import Advice
from ado.model.metrics import Metrics
from ado.system.units import format_number, format_speedup

_WASTEFUL = 1.1
_GLARING = 1.5


def check(load: Load) -> Advice | None:
    wavefronts, ideal = load.value("shared.wavefronts"), load.value("shared.wavefronts_ideal")
    if not wavefronts or not ideal or wavefronts < _WASTEFUL * ideal:
        return None
    return Advice(
        "bank_conflicts",
        load.gain({"l1": traffic.remaining(traffic.l1_passes(load), wavefronts - ideal)}),
        evidence=f"Shared memory takes {format_number(wavefronts)} wavefronts where {format_number(ideal)} "
        f"would do ({format_speedup(wavefronts / ideal)})",
        fix="Spread a warp's accesses over the 32 banks: pad each row (by one element, or by 16 bytes for "
        "vector and matrix loads), or swizzle the column with an XOR of the row.",
        counter="shared.wavefronts",
        location=load.hottest_line(_excess),
        glaring=wavefronts >= _GLARING * ideal,
    )


def _excess(line: Metrics) -> float:
    return total(line, "shared.wavefronts") - total(line, "shared.wavefronts_ideal")

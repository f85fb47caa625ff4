"""Double precision on a chip whose fp64 pipe is much narrower than its fp32 pipe."""

from ado.analysis.load import Load, total
from ado.analysis.rules.advice import Advice
from ado.system.units import format_number

_LEAST_RATIO = 2.0  # no GPU has a wider fp64 pipe than this
_GLARING = 0.5


def check(load: Load) -> Advice | None:
    busy = load.units.get("fp64")
    if not busy:
        return None
    single, double = load.rate("fp32"), load.rate("fp64")
    ratio = single / double if single and double else None
    evidence = load.busy("fp64")
    if ratio:
        evidence += f", and this GPU does fp32 {format_number(round(ratio))} times as fast"
    return Advice(
        "fp64",
        # The same instructions are still to be run, on the wider pipe.
        load.gain({"fp64": (load.units.get("fp32", 0.0) / busy + 1 / (ratio or _LEAST_RATIO))}),
        evidence,
        fix="Use float where the accuracy allows. Literals without f (0.5), double variables and the double "
        "overloads of pow or sqrt promote a whole expression.",
        counter="unit.fp64_pct",
        location=load.hottest_line(lambda line: total(line, "instructions.fp64"))
        or load.hottest_line(lambda line: total(line, "flops.fp64")),
        moves_roof=True,
        # Where the buffers are narrower, doubles are nearly always an accident.
        glaring=busy >= _GLARING and load.profile.precision not in (None, "fp64"),
    )

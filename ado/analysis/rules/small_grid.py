"""Too few blocks to keep every SM busy, or a last wave that leaves most of them idle."""

import math

from ado.analysis.load import SM_UNITS, Load
from ado.analysis.rules.advice import Advice
from ado.system.units import format_number

_EVEN = 0.9
_EMPTY = 0.1
_EVEN_OUT = "Size the grid to a whole number of waves, or use smaller blocks so that the tail is shorter."


def check(load: Load) -> Advice | None:
    blocks, waves, sms = load.value("launch.blocks"), load.value("launch.waves"), load.sms
    if not blocks or not (sms or waves is not None):
        return None
    if waves is not None:
        waves = max(waves, 0.005)  # exports round it to two places
    filled = waves / math.ceil(waves) if waves else load.balance
    if min(load.balance, filled) >= _EVEN:
        return None
    grid = f"{blocks:,.0f} block{'s' * (blocks != 1)}"
    fix = "Launch more blocks: smaller tiles, less work per thread, or a split of the reduction or the batch."
    if sms and blocks < sms:
        evidence = f"{grid} for {sms:.0f} SMs, so {sms - blocks:.0f} SMs have nothing to do"
    elif sms and load.balance < _EVEN:
        most = math.ceil(blocks / sms)
        evidence = f"{grid} on {sms:.0f} SMs: some SMs get {most}, and the others wait after {most - 1}"
        fix = _EVEN_OUT
    elif waves and waves < 1:
        evidence = f"{grid} take {waves:.0%} of the places that the GPU has for them"
    else:
        evidence = f"{grid} make {format_number(waves or 1)} waves, so the last is partly empty"
        fix = _EVEN_OUT
    gain = load.gain(dict.fromkeys(SM_UNITS, load.balance), overlap=1 / min(load.balance, filled))
    glaring = blocks < sms / 2 if sms else filled < _EMPTY
    return Advice("small_grid", gain, evidence, fix, "launch.blocks", glaring=glaring)

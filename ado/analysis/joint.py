"""Fixes that gain only together, because the unit that each relieves is what caps the others."""

import math
from typing import NamedTuple

from ado.analysis.load import Load
from ado.analysis.rules.advice import WORTHWHILE
from ado.analysis.rules.registry import LAUNCH_RULES
from ado.system.units import format_speedup


class JointFix(NamedTuple):
    ids: list[str]
    speedup: float  # of the whole variant

    def describe(self) -> str:
        names = f"{', '.join(self.ids[:-1])} and {self.ids[-1]}"
        return f"No one change gains 5%, but {names} together are worth about {format_speedup(self.speedup)}."


def joint_fix(load: Load, share: float) -> JointFix | None:
    """`share` is this launch's part of the variant's time."""
    pacing = [unit for unit, busy in load.units.items() if busy * WORTHWHILE > load.peak]
    relieving: dict[str, dict[str, float]] = {
        advice.id: dict(advice.gain.scales)
        for rule in LAUNCH_RULES
        if (advice := rule(load)) and advice.gain
        if any(advice.gain.scales.get(unit, 1.0) * WORTHWHILE < 1 for unit in pacing)
    }
    scales = {unit: math.prod(own.get(unit, 1.0) for own in relieving.values()) for unit in load.units}
    gain = load.gain(scales) if len(relieving) > 1 else None
    speedup = 1 / (1 - share * (1 - 1 / gain.speedup)) if gain else 1.0
    return JointFix(list(relieving), speedup) if speedup >= WORTHWHILE else None

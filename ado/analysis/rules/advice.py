"""What a rule says about one launch."""

from dataclasses import dataclass

from ado.analysis.load import Gain
from ado.model.profile import KernelFinding
from ado.model.vocabulary import Metric

WORTHWHILE = 1.05


@dataclass(frozen=True)
class Advice:
    id: KernelFinding
    gain: Gain | None
    evidence: str
    fix: str
    counter: Metric  # the metric that is the evidence, and that the fix should move
    location: str | None = None
    moves_roof: bool = False
    # The counters are bad enough to mention even where no gain is expected, or none can be estimated.
    glaring: bool = False

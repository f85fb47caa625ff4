"""From a speedup and its interval to faster, slower, same or inconclusive."""

import math

from ado.analysis.statistics import Estimate
from ado.model.record import Decision, Verdict

# A smaller change is real at times, but code placement alone causes as much.
LEAST_CHANGE = 1.03
# Runs that were not interleaved also differ by the machine's drift, which their own samples cannot show.
LEAST_CHANGE_UNPAIRED = 1.05
SAME_WITHIN = 1.05
_LARGE_CHANGE = 1.15

DECISIONS: dict[Verdict, Decision] = {
    "faster": "kept",
    "slower": "rejected",
    "same": "rejected",
    "inconclusive": "undecided",
}


def judge_samples(estimate: Estimate, paired: bool) -> Verdict:
    if estimate.interval is None:
        return "inconclusive"
    low, high = estimate.interval
    clear_of = 1.0 if paired else LEAST_CHANGE_UNPAIRED
    if low > clear_of and estimate.speedup >= LEAST_CHANGE:
        return "faster"
    if high < 1 / clear_of and estimate.speedup <= 1 / LEAST_CHANGE:
        return "slower"
    return "same" if low >= 1 / SAME_WITHIN and high <= SAME_WITHIN else "inconclusive"


def is_settled(estimate: Estimate, late: bool) -> bool:
    """Whether to stop measuring in pairs. `late` rounds are spent only while a large change could hide."""
    if judge_samples(estimate, paired=True) != "inconclusive":
        return True
    low, high = estimate.interval or (0, math.inf)
    return late and low > 1 / _LARGE_CHANGE and high < _LARGE_CHANGE


def judge_values(speedup: float) -> Verdict:
    """For times with no samples behind them: a profiler's, or the model's."""
    if speedup >= LEAST_CHANGE:
        return "faster"
    return "slower" if speedup <= 1 / LEAST_CHANGE else "same"

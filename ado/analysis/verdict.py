"""From a speedup and its interval to faster, slower, same or inconclusive."""

import math

from ado.analysis.statistics import COARSE, Estimate, Resolution
from ado.model.record import Decision, Verdict

LEAST_CHANGE = COARSE.least_change
# Runs that were not interleaved also differ by the machine's drift, which their own samples cannot show.
LEAST_CHANGE_UNPAIRED = 1.05
_LARGE_CHANGE = 1.15
_GPU_LEAST_CHANGE = 1.005
_GPU_SAME_BEYOND = 0.015
_GPU_GRAIN_US = 0.1  # three ticks of the clock

DECISIONS: dict[Verdict, Decision] = {
    "faster": "kept",
    "slower": "rejected",
    "same": "rejected",
    "inconclusive": "undecided",
}


def gpu_resolution(time_us: float) -> Resolution:
    """Of calls that alternate on the same buffers."""
    least = _GPU_LEAST_CHANGE + _GPU_GRAIN_US / time_us
    return Resolution(least, least + _GPU_SAME_BEYOND)


def strict(resolution: Resolution) -> Resolution:
    """For stopping early, or a small change would be called the same before it could show."""
    return resolution._replace(same_within=resolution.least_change * _GPU_LEAST_CHANGE)


def judge_samples(estimate: Estimate, paired: bool, resolution: Resolution = COARSE) -> Verdict:
    if estimate.interval is None:
        return "inconclusive"
    (low, high), (least, within) = estimate.interval, resolution
    clear_of = 1.0 if paired else LEAST_CHANGE_UNPAIRED
    if low > clear_of and estimate.speedup >= least:
        return "faster"
    if high < 1 / clear_of and estimate.speedup <= 1 / least:
        return "slower"
    return "same" if low >= 1 / within and high <= within else "inconclusive"


def is_settled(estimate: Estimate, late: bool, resolution: Resolution = COARSE) -> bool:
    """Whether to stop measuring in pairs. `late` rounds are spent only while a large change could hide."""
    if judge_samples(estimate, True, resolution) != "inconclusive":
        return True
    low, high = estimate.interval or (0, math.inf)
    return late and low > 1 / _LARGE_CHANGE and high < _LARGE_CHANGE


def is_large(estimate: Estimate) -> bool:
    """Whether the change is so large that a few rounds prove it."""
    low, high = estimate.interval or (0, math.inf)
    return low > _LARGE_CHANGE or high < 1 / _LARGE_CHANGE


def judge_values(speedup: float) -> Verdict:
    """For times with no samples behind them: a profiler's, or the model's."""
    if speedup >= LEAST_CHANGE:
        return "faster"
    return "slower" if speedup <= 1 / LEAST_CHANGE else "same"

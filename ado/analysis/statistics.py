"""From timing samples to a speedup, its interval and a verdict."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ado.model.profile import Profile
from ado.model.record import Decision, Verdict
from ado.model.vocabulary import metric

NOISY_CV = 0.05
ENOUGH_SAMPLES = 100
# A verdict looks at its interval up to eight times, and must still be wrong in under 5% of cases.
CONFIDENCE = 0.995
_STEADY = 0.005
_STRETCH = 10  # samples

Samples = Sequence[float]
Round = tuple[list[float], list[float]]  # both sides' samples, taken back to back
# A smaller change is real at times, but on a CPU code placement alone causes as much.
LEAST_CHANGE = 1.03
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


class Resolution(NamedTuple):
    """What a way of timing can tell apart, as factors."""

    least_change: float
    same_within: float


COARSE = Resolution(LEAST_CHANGE, 1.05)


class Alternation(NamedTuple):
    """Two variants, timed in turn."""

    rounds: list[Round]
    method: str
    disturbances: Sequence[str] = ()
    metric: str = "time.p50_us"
    resolution: Resolution = COARSE


class Estimate(NamedTuple):
    speedup: float
    interval: tuple[float, float] | None


def summarize(profile: Profile, wanted: int | None) -> None:
    """Derive the `time.*` metrics from the raw samples, and flag those that deserve doubt."""
    samples = np.concatenate(profile.samples_us)
    for percentile in (50, 90, 99):
        profile.metrics.put(metric(f"time.p{percentile}_us"), np.percentile(samples, percentile), "measured")
    profile.metrics.put("time.samples", samples.size, "measured")
    if samples.size > 1:
        cv = samples.std(ddof=1) / samples.mean()
        profile.metrics.put("time.cv", cv, "measured")
        if cv > NOISY_CV:
            profile.warnings.append(f"Noisy timing: the CV is {cv:.1%}, over {NOISY_CV:.0%}.")
    # Where noise decides, few samples are no fault.
    if samples.size < ENOUGH_SAMPLES and (wanted or not all(map(is_steady, profile.samples_us))):
        knob = "timing.samples" if wanted and samples.size >= wanted else "timing.budget_s"
        profile.warnings.append(
            f"Few samples: {samples.size}, under {ENOUGH_SAMPLES}; raise {knob} for more."
        )


def is_steady(samples: Samples) -> bool:
    """Whether their median is known well enough."""
    if len(samples) < 2:
        return False
    low, median, high = np.percentile(samples, [25, 50, 75])
    # For normal noise, the median's standard error is 0.93 interquartile ranges over the root of the count.
    return bool(0.93 * (high - low) / np.sqrt(len(samples)) <= _STEADY * median)


def quietest_stretch(samples: Samples) -> list[float]:
    """The consecutive samples with the lowest median.

    A busy neighbour on the same core slows whole spells by a third. Unlike the fastest samples, a stretch
    still shows code of which most calls have become slow.
    """
    stretches = np.array_split(np.array(samples), max(1, len(samples) // _STRETCH))
    return list(map(float, min(stretches, key=lambda stretch: float(np.median(stretch)))))


def paired_speedup(rounds: Sequence[tuple[Samples, Samples]]) -> Estimate:
    """From rounds in which both sides ran back to back, so that the machine's drift cancels.

    A process counts once, by its median. The outer fifths are trimmed (Tukey and McLaughlin's interval),
    since a neighbour's burst makes outliers that would otherwise hide a real change.
    """
    ratios = np.sort([np.log(np.median(before) / np.median(after)) for before, after in rounds])
    count = ratios.size
    cut = count // 5 if count >= 10 else 0
    kept = ratios[cut : count - cut]
    if kept.size < 2:
        return Estimate(float(np.exp(kept.mean())), None)
    spread = np.clip(ratios, kept[0], kept[-1]).var(ddof=1) * (count - 1)
    return _estimate(kept.mean(), spread / (kept.size * (kept.size - 1)), kept.size - 1)


def unpaired_speedup(before: Sequence[Samples], after: Sequence[Samples]) -> Estimate:
    """From two runs' own samples, by Welch's interval over their processes' medians."""
    centre = np.log(np.median(np.concatenate(before)) / np.median(np.concatenate(after)))
    sides = [np.log([np.median(process) for process in side]) for side in (before, after)]
    if min(side.size for side in sides) < 2:
        return Estimate(float(np.exp(centre)), None)
    variances = np.array([side.var(ddof=1) / side.size for side in sides]) + 1e-18
    freedom = variances.sum() ** 2 / (variances**2 / [side.size - 1 for side in sides]).sum()
    return _estimate(centre, variances.sum(), freedom)


def _estimate(log_speedup: float, variance: float, freedom: float) -> Estimate:
    from scipy.special import stdtrit

    margin = stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
    low, centre, high = np.exp(np.clip([log_speedup - margin, log_speedup, log_speedup + margin], -50, 50))
    return Estimate(float(centre), (float(low), float(high)))


def mean_speedup(estimates: Sequence[Estimate]) -> Estimate:
    """The geometric mean of speedups that were measured apart, so that their errors are independent."""
    centre = float(np.mean([math.log(estimate.speedup) for estimate in estimates]))
    margins = [math.log(own.interval[1] / own.interval[0]) / 2 for own in estimates if own.interval]
    if len(margins) < len(estimates):
        return Estimate(math.exp(centre), None)
    margin = math.hypot(*margins) / len(margins)
    return Estimate(math.exp(centre), (math.exp(centre - margin), math.exp(centre + margin)))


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

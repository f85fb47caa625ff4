"""Whether a result held when it was run again: counters exactly, timings within noise."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ado.analysis.comparison import stored_disturbances
from ado.model.record import Comparison, RunRecord
from ado.system.units import format_metric, format_speedup, format_time

Outcome = Literal["held", "differs", "inconclusive"]
Processes = Sequence[Sequence[float]]

# Both sides are the same code, so interleaving cannot remove the machine's drift between two days.
TOLERANCE = 1.10
# Of a profiler's counters, these depend on the code and the data alone.
_STEADY = ("global.load.requests", "global.load.sectors", "global.store.requests", "global.store.sectors")
_MOST_LISTED = 8


class Check(NamedTuple):
    subject: str
    outcome: Outcome
    detail: str


def check_status(then: RunRecord, now: RunRecord) -> Check:
    if then.status == now.status:
        return Check("status", "held", f"{now.status}, as before")
    detail = f"{then.status} then, {now.status} now" + (f": {now.error}" if now.error else "")
    # An interrupted run had no result, and one that cannot run here says nothing against it.
    unknown = then.status == "killed" or now.status == "skipped"
    return Check("status", "inconclusive" if unknown else "differs", detail)


def check_counters(then: RunRecord, now: RunRecord) -> Check | None:
    old, new = then.profile.metrics, now.profile.metrics
    names = [
        reading.name
        for reading in old.readings()
        # The error against the reference depends on this machine's BLAS.
        if reading.origin == "counted" and not reading.name.startswith("check.")
    ] + [name for name in _STEADY if old.origins.get(name) == "measured"]
    if not names:
        return None
    if then.device != now.device:
        return Check("counters", "inconclusive", f"from {then.device} then and {now.device} now")
    moved = [
        f"{name} {old.values[name]:,.10g} → {new.values[name]:,.10g}"
        for name in names
        if name in new.values and not math.isclose(old.values[name], new.values[name], rel_tol=1e-12)
    ]
    if moved:
        more = f", and {len(moved) - _MOST_LISTED} more" if len(moved) > _MOST_LISTED else ""
        return Check("counters", "differs", "; ".join(moved[:_MOST_LISTED]) + more)
    if absent := [name for name in names if name not in new.values]:
        return Check("counters", "inconclusive", f"not known this time: {', '.join(absent[:_MOST_LISTED])}")
    return Check("counters", "held", f"all {len(names)} are equal")


def check_model(then: RunRecord, now: RunRecord) -> Check | None:
    old, new = (run.profile.metrics.get("model.time_us") for run in (then, now))
    if old is None or new is None:
        return None
    if math.isclose(old, new, rel_tol=1e-9):
        return Check("modelled time", "held", f"{format_metric('time_us', new)}, as before")
    detail = f"{format_time(old)} then, {format_time(new)} now; it follows the counters and ado's model"
    return Check("modelled time", "inconclusive", detail)


def check_time(then: RunRecord, now: RunRecord, more: Processes = ()) -> Check | None:
    """`more` holds samples from further processes, taken after `now`."""
    if not (then.profile.samples_us and now.profile.samples_us):
        return None
    outcome, detail = judge_timings(then.profile.samples_us, [*now.profile.samples_us, *more])
    if then.device != now.device:
        return Check("time", "inconclusive", f"{detail.partition(';')[0]}; {now.device} is not {then.device}")
    if outcome == "differs" and (disturbed := stored_disturbances(then.profile, now.profile)):
        return Check("time", "inconclusive", f"{detail.partition(';')[0]}; {disturbed[0]}")
    return Check("time", outcome, detail)


def judge_timings(then: Processes, now: Processes) -> tuple[Outcome, str]:
    """Noise only ever adds time, so a run's fastest samples are steadier than its median."""
    (old_floor, old), (new_floor, new) = (
        np.percentile(np.concatenate(side), [5, 50]) for side in (then, now)
    )
    told = f"P50 {format_time(old)} then, {format_time(new)} now (measured)"
    within = f"{TOLERANCE - 1:.0%}"
    if _factor(old, new) <= TOLERANCE:
        return "held", f"{told}; within {within}"
    if _factor(old_floor, new_floor) <= TOLERANCE:
        return "held", f"{told}; the fastest samples agree within {within}, so the rest is noise"
    # The slower side at its best, against the faster side's usual, beyond what processes differ by anyway.
    gap = max(new_floor / old, old_floor / new)
    scatter = max(_scatter(then), _scatter(now))
    if gap > TOLERANCE * scatter:
        return "differs", f"{told}; {format_speedup(new / old)} the time, which is beyond the noise"
    return "inconclusive", f"{told}; too noisy to tell, so try on a quieter machine"


def check_step(then: Comparison, now: Comparison) -> Check:
    """A speedup is a ratio of times taken together, so it can hold on a machine where the times do not."""
    told = [f"{c.verdict} ({format_speedup(c.speedup)})" if c.speedup else c.verdict for c in (then, now)]
    detail = f"{told[0]} then, {told[1]} now"
    if "inconclusive" in (then.verdict, now.verdict):
        return Check("step", "inconclusive", detail)
    old, new = (c.interval or (c.speedup or 1, c.speedup or 1) for c in (then, now))
    apart = max(old[0] / new[1], new[0] / old[1]) > TOLERANCE
    if then.verdict == now.verdict:
        return Check("step", "inconclusive" if apart else "held", detail)
    return Check("step", "differs" if apart else "inconclusive", detail)


def environment_changes(then: RunRecord, now: RunRecord) -> dict[str, tuple[str | None, str | None]]:
    old, new = (
        {"host": run.environment.host, "platform": run.environment.platform, "device": run.device}
        | run.environment.versions
        for run in (then, now)
    )
    return {name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)}


def _factor(first: float, second: float) -> float:
    return max(first / second, second / first)


def _scatter(processes: Processes) -> float:
    medians = [float(np.median(process)) for process in processes]
    return max(medians) / min(medians)

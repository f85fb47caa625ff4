"""Why a GPU stood idle: sort its gaps by cause, and name what the host was doing in them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ado.timeline.intervals import Intervals
from ado.timeline.model import UNKNOWN, Timeline
from ado.timeline.selection import Lane

# A launch takes the host up to about this long, even from Python. In a longer gap it did something else.
LAUNCH_GAP_NS = 50_000
_WAITS = re.compile(r"Synchronize|Free(?!Async)|Memcpy(?!.*Async)")
_RANGES_TRIED = 30
_LEAST_RANGE_SHARE = 0.2


@dataclass(frozen=True)
class Gaps:
    """All of a GPU's idle time, in four parts."""

    host: Intervals  # long, and the next work had not been issued
    queued: Intervals  # long, though it had: it waited for an event or another GPU
    after_sync: Intervals  # short round trips: the host waited for the GPU, and then the GPU for the host
    launch: Intervals  # the other short ones

    @property
    def stalls(self) -> Intervals:
        return self.host | self.queued | self.after_sync


@dataclass(frozen=True)
class Blame:
    """Nanoseconds of idle time, summed over GPUs."""

    calls: list[tuple[str, int]]  # by the API call that the host was in, longest first
    outside_calls: int | None  # None where calls were not traced
    range: tuple[str, int] | None  # the range that fits the gaps most closely


def sort_gaps(timeline: Timeline, lane: Lane, idle: Intervals) -> Gaps:
    long = idle.lengths > LAUNCH_GAP_NS
    calls = _calls_of(timeline, lane)
    waits = [index for index in np.unique(calls["name"]).tolist() if _WAITS.search(timeline.names[index])]
    woke_in = idle.index_of(calls["end"][np.isin(calls["name"], waits)])
    synced = np.isin(np.arange(len(idle)), woke_in)
    queued = _was_queued(lane, calls, idle)
    after_sync = ~long & synced & ~queued
    return Gaps(
        idle.where(long & ~queued),
        idle.where(long & queued),
        idle.where(after_sync),
        idle.where(~long & ~after_sync),
    )


def blame(timeline: Timeline, idle: Sequence[tuple[Lane, Intervals]]) -> Blame:
    by_call: Counter[str] = Counter()
    in_range: Counter[str] = Counter()
    range_total: Counter[str] = Counter()
    outside = None
    for lane, gaps in idle:
        calls = _calls_of(timeline, lane)
        if len(calls):
            outside = (outside or 0) + (gaps - Intervals.of(calls)).total
        for name, own in _most_overlapping(calls, gaps, 3):
            by_call[timeline.names[name]] += (own & gaps).total
        ranges = timeline.ranges[np.isin(timeline.ranges["process"], np.unique(lane.activities["process"]))]
        for name, own in _most_overlapping(ranges, gaps, _RANGES_TRIED):
            in_range[timeline.names[name]] += (own & gaps).total
            range_total[timeline.names[name]] += own.total
    least = _LEAST_RANGE_SHARE * sum(gaps.total for _, gaps in idle)
    # A range around the whole step holds every gap and says nothing: prefer one that holds little else.
    fits = {name: (ns / range_total[name]) ** 2 * ns for name, ns in in_range.items() if ns >= least and ns}
    best = max(fits, key=fits.__getitem__, default=None)
    return Blame(by_call.most_common(), outside, None if best is None else (best, in_range[best]))


def _calls_of(timeline: Timeline, lane: Lane) -> np.ndarray:
    """The calls of the threads that feed this GPU. A watchdog thread that always waits explains nothing."""
    feeds = np.isin(timeline.calls["thread"], np.unique(lane.activities["thread"]))
    return timeline.calls if feeds.all() else timeline.calls[feeds]


def _was_queued(lane: Lane, calls: np.ndarray, idle: Intervals) -> np.ndarray:
    """Whether the call that issued the work after each gap had returned when the gap began."""
    if not len(calls) or not len(lane.activities):
        return np.zeros(len(idle), bool)
    following = np.searchsorted(lane.activities["start"], idle.ends).clip(max=len(lane.activities) - 1)
    launched = lane.activities["launched"][following]
    order = np.argsort(calls["start"], kind="stable")
    call = order[np.searchsorted(calls["start"][order], launched).clip(max=len(calls) - 1)]
    ends_the_gap = lane.activities["start"][following] == idle.ends
    return ends_the_gap & (launched != UNKNOWN) & (calls["end"][call] <= idle.starts)


def _most_overlapping(events: np.ndarray, gaps: Intervals, count: int) -> list[tuple[int, Intervals]]:
    overlap = np.bincount(events["name"], gaps.within(events))
    names = [name for name in np.argsort(-overlap)[:count].tolist() if overlap[name] > 0]
    return [(name, Intervals.of(events[events["name"] == name])) for name in names]

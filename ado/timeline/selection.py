"""The part of a timeline that is analysed: all of it, a window, an NVTX range, or what follows start-up."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np

from ado.system.errors import InputError, unknown
from ado.system.units import format_time
from ado.timeline.model import COMPUTE, MAX_TIME_NS, UNKNOWN, Intervals, Timeline, of_kind

_MOST_LAUNCHES = 0.2  # of all, that start-up may hold
_FEW_LAUNCHES = 0.02
_LEAST_STEADY_LAUNCHES = 10
_ONE_OFF = 4  # a pause this many times longer than any later one is not part of the loop
_LEAST_SHARE = 0.02  # of the span


@dataclass(frozen=True)
class Lane:
    """One GPU's work, and the time over which it counts as either busy or idle."""

    gpu: int
    activities: np.ndarray
    period: Intervals


@dataclass(frozen=True)
class Excerpt:
    timeline: Timeline
    lanes: list[Lane]

    @cached_property
    def activities(self) -> np.ndarray:
        if len(self.lanes) == 1:
            return self.lanes[0].activities
        return np.concatenate([self.timeline.activities[:0], *(lane.activities for lane in self.lanes)])

    @cached_property
    def period(self) -> Intervals:
        return reduce(or_, (lane.period for lane in self.lanes), Intervals.union([], []))

    def between(self, start: int | None, end: int | None) -> "Excerpt":
        """Work that crosses an edge is cut there."""
        window = Intervals.between(start, end)
        if not len(window):
            return Excerpt(self.timeline, [])
        first, last = window.starts[0], window.ends[0]
        lanes = []
        for lane in self.lanes:
            starts, ends = lane.activities["start"], lane.activities["end"]
            inside = lane.activities[(starts < last) & ((ends > first) | (starts >= first))]
            inside["start"], inside["end"] = inside["start"].clip(min=first), inside["end"].clip(max=last)
            if len(period := lane.period & window):
                lanes.append(Lane(lane.gpu, inside, period))
        return Excerpt(self.timeline, lanes)


def select(
    timeline: Timeline, window_us: tuple[float | None, float | None] | None = None, nvtx: str | None = None
) -> Excerpt:
    lanes = [Lane(gpu, own, Intervals.around(own)) for gpu, own in groups(timeline.activities, "gpu")]
    selection = Excerpt(timeline, lanes)
    if nvtx is not None and lanes:
        selection = _launched_in(selection, nvtx)
    if window_us is None or not lanes:
        return selection
    start, end = (
        None if us is None else int(np.clip(us * 1e3, -MAX_TIME_NS, MAX_TIME_NS)) for us in window_us
    )
    inside = selection.between(start, end)
    if not len(inside.activities):
        times = (selection.activities["start"].min(), selection.activities["end"].max())
        first, last = (format_time(ns / 1e3) for ns in times)
        raise InputError(f"no GPU work falls in that window; the work runs from {first} to {last}")
    return inside


def groups(events: np.ndarray, column: str) -> Iterator[tuple[int, np.ndarray]]:
    """The events with each value of a column, in their order."""
    order = np.argsort(events[column], kind="stable")
    values, firsts = np.unique(events[column][order], return_index=True)
    for value, members in zip(values.tolist(), np.split(order, firsts[1:]), strict=False):
        yield value, events if len(values) == 1 else events[members]


def _launched_in(whole: Excerpt, name: str) -> Excerpt:
    """The GPU runs behind the host, so a range stands for the work that was issued while it was open.

    Any thread of the process counts, since PyTorch launches the backward pass from a thread of its own.
    """
    open_in = {
        process: Intervals.of(own) for process, own in groups(_ranges_named(whole.timeline, name), "process")
    }
    if not (whole.activities["launched"] != UNKNOWN).any():
        raise InputError(
            "the trace has no API calls to tie GPU work to a range; record with --trace=cuda,nvtx"
        )
    lanes = []
    for lane in whole.lanes:
        chosen = np.zeros(len(lane.activities), bool)
        period = Intervals.union([], [])
        for process, instances in open_in.items():
            instance = instances.index_of(lane.activities["launched"])
            ours = (instance >= 0) & (lane.activities["process"] == process)
            chosen |= ours
            period |= _project(instances, instance[ours], lane.activities[ours], lane.activities[~ours])
        if chosen.any():
            others_only = Intervals.of(lane.activities[~chosen]) - Intervals.of(lane.activities[chosen])
            lanes.append(Lane(lane.gpu, lane.activities[chosen], period - others_only))
    if not lanes:
        raise InputError(f"no GPU work was launched inside the range '{name}'")
    return Excerpt(whole.timeline, lanes)


def _project(instances: Intervals, instance: np.ndarray, work: np.ndarray, others: np.ndarray) -> Intervals:
    """Each instance's time on the GPU: its work, and the idle time around it while the range was open."""
    first, last = np.full(len(instances), MAX_TIME_NS), np.full(len(instances), -MAX_TIME_NS)
    np.minimum.at(first, instance, work["start"])
    np.maximum.at(last, instance, work["end"])
    used = first <= last
    first, last, instances = first[used], last[used], instances.where(used)
    busy = Intervals.of(others)
    free_since = np.append(-MAX_TIME_NS, busy.ends)[np.searchsorted(busy.starts, first)]
    free_until = np.append(busy.starts, MAX_TIME_NS)[np.searchsorted(busy.ends, last, side="right")]
    return Intervals.union(
        np.minimum(first, np.maximum(instances.starts, free_since)),
        np.maximum(last, np.minimum(instances.ends, free_until)),
    )


def _ranges_named(timeline: Timeline, name: str) -> np.ndarray:
    """Those with just that name, or else those whose name holds it: ProfilerStep takes every step."""
    known = {timeline.names[index]: index for index in np.unique(timeline.ranges["name"]).tolist()}
    if not known:
        raise InputError("the trace has no NVTX ranges; record with --trace=cuda,nvtx, or use --window")
    wanted = [known[name]] if name in known else [index for text, index in known.items() if name in text]
    if not wanted:
        raise InputError(unknown("range", name, known))
    return timeline.ranges[np.isin(timeline.ranges["name"], wanted)]


def startup_end(selection: Excerpt) -> int | None:
    """Where loading, compiling and first allocations end: the last early pause whose like never comes again.

    None where there is no such pause, as in a trace that was captured in the steady state.
    """
    ends = [_lane_startup_end(lane.activities) for lane in selection.lanes if len(lane.activities)]
    end = max((end for end in ends if end is not None), default=None)
    starts = of_kind(selection.activities, *COMPUTE)["start"]
    # One GPU's start-up may be the others' steady state.
    return end if end is not None and (starts < end).sum() <= _MOST_LAUNCHES * len(starts) else None


def _lane_startup_end(activities: np.ndarray) -> int | None:
    kernels = of_kind(activities, *COMPUTE)
    count = len(kernels)
    if count < _LEAST_STEADY_LAUNCHES:
        return None
    first = activities["start"].min()
    pauses = kernels["start"] - np.append(first, np.maximum.accumulate(kernels["end"])[:-1])
    longest_later = np.append(np.maximum.accumulate(pauses[::-1])[::-1][1:], 0)
    earlier = np.arange(count)
    # Once every kernel has run many times, the program is in its loop, and a pause is a real stall.
    last_newcomer = np.unique(kernels["name"], return_index=True)[1].max()
    candidates = np.flatnonzero(
        (pauses > _ONE_OFF * longest_later)
        & (pauses > _LEAST_SHARE * (activities["end"].max() - first))
        & (earlier <= min(_MOST_LAUNCHES * count, count - _LEAST_STEADY_LAUNCHES))
        & ((earlier <= last_newcomer) | (earlier <= _FEW_LAUNCHES * count))
    )
    return int(kernels["start"][candidates[-1]]) if len(candidates) else None

"""Where each GPU's time went, with overlap counted once: kernels, copies, and gaps by their cause.

That is for all of a timeline, or for a window, an NVTX range, or what follows start-up.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from ado.system.errors import InputError, unknown
from ado.system.units import format_time
from ado.timeline.model import (
    COMPUTE,
    COPIES,
    COPY_NAMES,
    KERNELS,
    MAX_TIME_NS,
    TRANSFERS,
    UNKNOWN,
    HostMemory,
    Intervals,
    Kind,
    Operation,
    Operations,
    Timeline,
    groups,
    of_kind,
    positions_in,
)

# A launch takes the host up to about this long, even from Python. In a longer gap it did something else.
LAUNCH_GAP_NS = 50_000
_WAITS = re.compile(r"Synchronize|Free(?!Async)|Memcpy(?!.*Async)")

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
class Gaps:
    """All of a GPU's idle time, in four parts."""

    host: Intervals  # long, and the next work had not been issued
    queued: Intervals  # long, though it had: it waited for an event or another GPU
    after_sync: Intervals  # short round trips: the host waited for the GPU, and then the GPU for the host
    launch: Intervals  # the other short ones

    @property
    def stalls(self) -> Intervals:
        return self.host | self.queued | self.after_sync


class GpuTime:
    """`compute`, `exposed_collective`, `exposed_transfer`, `other` and `idle` add up to `span`."""

    def __init__(self, timeline: Timeline, lane: Lane) -> None:
        self._timeline = timeline
        self.lane = lane
        self.gpu = timeline.gpus[lane.gpu]
        work = lane.activities
        compute = Intervals.of(of_kind(work, *COMPUTE))
        collective = Intervals.of(of_kind(work, Kind.COLLECTIVE))
        kernels = compute | collective
        self._busy = Intervals.of(work)
        self.span = lane.period.total
        self.busy = self._busy.total
        self.idle = self.span - self.busy
        self.compute = compute.total
        self.collective = collective.total
        self.exposed_collective = kernels.total - self.compute
        transfers = of_kind(work, *TRANSFERS)
        exposed = Intervals.of(transfers) - kernels
        self.exposed_transfer = exposed.total
        self.other = self.busy - kernels.total - self.exposed_transfer
        # A kernel that takes a page fault waits for the migration, though the two overlap.
        self.blocking_transfer = (
            exposed | Intervals.of(transfers[transfers["memory"] == HostMemory.FAULTED])
        ).total

    def calls(self) -> np.ndarray:
        """Of the threads that feed this GPU. A watchdog thread that always waits explains nothing."""
        calls = self._timeline.calls
        feeds = np.isin(calls["thread"], np.unique(self.lane.activities["thread"]))
        return calls if feeds.all() else calls[feeds]

    @cached_property
    def gaps(self) -> Gaps:
        idle, calls = self.lane.period - self._busy, self.calls()
        woke_in = idle.index_of(self._timeline.named(calls, _WAITS)["end"])
        long, queued = idle.lengths > LAUNCH_GAP_NS, self._was_queued(calls, idle)
        after_sync = ~long & np.isin(np.arange(len(idle)), woke_in) & ~queued
        return Gaps(*map(idle.where, (long & ~queued, long & queued, after_sync, ~long & ~after_sync)))

    def _was_queued(self, calls: np.ndarray, idle: Intervals) -> np.ndarray:
        """Whether the call that issued the work after each gap had returned when the gap began."""
        work = self.lane.activities
        if not len(calls) or not len(work):
            return np.zeros(len(idle), bool)
        following = np.searchsorted(work["start"], idle.ends).clip(max=len(work) - 1)
        launched = work["launched"][following]
        call = positions_in(calls["start"], launched)
        ends_the_gap = work["start"][following] == idle.ends
        return ends_the_gap & (launched != UNKNOWN) & (calls["end"][call] <= idle.starts)

    @cached_property
    def kernels(self) -> list[Operation]:
        """With graphs that were traced as a whole."""
        found, covers = [], []
        for name, own in groups(of_kind(self.lane.activities, *KERNELS, Kind.GRAPH), "name"):
            total = int((own["end"] - own["start"]).sum())
            found.append(Operation(self._timeline.names[name], Kind(own["kind"][0]), len(own), total))
            covers.append(Intervals.of(own))
        pairs = list(zip(found, covers, strict=True))
        hidden = Intervals.common([cover for op, cover in pairs if op.kind in COMPUTE])
        return [replace(op, alone_ns=cover.total - hidden.overlap(cover)) for op, cover in pairs]

    @cached_property
    def copies(self) -> list[Operation]:
        """With memsets."""
        found = []
        for kind, of_this_kind in groups(of_kind(self.lane.activities, *COPIES, Kind.MEMSET), "kind"):
            for memory, own in groups(of_this_kind, "memory"):
                size = None if (own["bytes"] == UNKNOWN).any() else float(own["bytes"].sum(dtype=float))
                total = int((own["end"] - own["start"]).sum())
                found.append(
                    Operation(COPY_NAMES[Kind(kind)], Kind(kind), len(own), total, size, HostMemory(memory))
                )
        return found


@dataclass(frozen=True)
class Breakdown:
    """Of a whole timeline, or of a part of it."""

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

    def between(self, start: int | None, end: int | None) -> "Breakdown":
        """Work that crosses an edge is cut there."""
        window = Intervals.between(start, end)
        if not len(window):
            return Breakdown(self.timeline, [])
        first, last = window.starts[0], window.ends[0]
        lanes = []
        for lane in self.lanes:
            starts, ends = lane.activities["start"], lane.activities["end"]
            inside = lane.activities[(starts < last) & ((ends > first) | (starts >= first))]
            inside["start"], inside["end"] = inside["start"].clip(min=first), inside["end"].clip(max=last)
            if len(period := lane.period & window):
                lanes.append(Lane(lane.gpu, inside, period))
        return Breakdown(self.timeline, lanes)

    @cached_property
    def gpus(self) -> list[GpuTime]:
        return [GpuTime(self.timeline, lane) for lane in self.lanes]

    @cached_property
    def working(self) -> list[GpuTime]:
        """A GPU that only holds a context, and so a few memsets, says nothing about the run."""
        return [gpu for gpu in self.gpus if gpu.compute or gpu.collective] or self.gpus

    def mean(self, part: Callable[[GpuTime], float]) -> float:
        return sum(map(part, self.working)) / max(len(self.working), 1)

    @property
    def span(self) -> float:
        """Shares are of this: the mean of the GPUs' own spans."""
        return self.mean(lambda gpu: gpu.span)

    @cached_property
    def kernels(self) -> Operations:
        """Summed over the GPUs, longest first."""
        return Operations(op for gpu in self.gpus for op in gpu.kernels).merged().longest_first()

    @property
    def copies(self) -> Operations:
        return Operations(op for gpu in self.gpus for op in gpu.copies)

    def time_of(self, kernel: Operation) -> float:
        """What a kernel alone holds of `span`: a faster one can save no more."""
        return kernel.alone_ns / len(self.working)


@dataclass(frozen=True)
class Phases:
    whole: Breakdown
    steady: Breakdown  # the same object, where there is no start-up
    startup: Breakdown | None = None


def gain(saved: float, total: float) -> float | None:
    """Amdahl's limit if that much of the time were gone. None where nothing would be left."""
    return total / (total - saved) if saved < 0.999 * total else None


def select(
    timeline: Timeline, window_us: tuple[float | None, float | None] | None = None, nvtx: str | None = None
) -> Breakdown:
    lanes = [Lane(gpu, own, Intervals.around(own)) for gpu, own in groups(timeline.activities, "gpu")]
    selection = Breakdown(timeline, lanes)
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


def _launched_in(whole: Breakdown, name: str) -> Breakdown:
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
    return Breakdown(whole.timeline, lanes)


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


def split_phases(whole: Breakdown) -> Phases:
    if (end := _startup_end(whole)) is None:
        return Phases(whole, whole)
    return Phases(whole, whole.between(end, None), whole.between(None, end))


def _startup_end(selection: Breakdown) -> int | None:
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

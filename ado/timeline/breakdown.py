"""Where each GPU's time went, with overlap counted once: kernels, copies, and gaps by their cause."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ado.timeline.model import (
    COMPUTE,
    COPIES,
    COPY_NAMES,
    KERNELS,
    TRANSFERS,
    UNKNOWN,
    HostMemory,
    Intervals,
    Kind,
    Operation,
    Operations,
    Timeline,
    of_kind,
)
from ado.timeline.selection import Excerpt, Lane, groups, startup_end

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

    @cached_property
    def gaps(self) -> Gaps:
        return sort_gaps(self._timeline, self.lane, self.lane.period - self._busy)

    @cached_property
    def kernels(self) -> list[Operation]:
        """With graphs that were traced as a whole."""
        found = []
        for name, own in groups(of_kind(self.lane.activities, *KERNELS, Kind.GRAPH), "name"):
            total = int((own["end"] - own["start"]).sum())
            kind, covered = Kind(own["kind"][0]), Intervals.of(own).total
            found.append(Operation(self._timeline.names[name], kind, len(own), total, covered_ns=covered))
        return found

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
    selection: Excerpt
    gpus: list[GpuTime]

    @classmethod
    def of(cls, selection: Excerpt) -> "Breakdown":
        return cls(selection, [GpuTime(selection.timeline, lane) for lane in selection.lanes])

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
        merged: dict[str, Operation] = {}
        for op in (op for gpu in self.gpus for op in gpu.kernels):
            if known := merged.get(op.name):
                covered = (known.covered_ns or 0) + (op.covered_ns or 0)
                count, total = known.count + op.count, known.total_ns + op.total_ns
                op = Operation(op.name, op.kind, count, total, covered_ns=covered)
            merged[op.name] = op
        return Operations(merged.values()).longest_first()

    @property
    def copies(self) -> Operations:
        return Operations(op for gpu in self.gpus for op in gpu.copies)

    def time_of(self, kernel: Operation) -> float:
        """What a kernel holds of `span`."""
        return (kernel.covered_ns or 0) / len(self.working)


@dataclass(frozen=True)
class Phases:
    whole: Breakdown
    steady: Breakdown  # the same object, where there is no start-up
    startup: Breakdown | None = None


def gain(saved: float, total: float) -> float | None:
    """Amdahl's limit if that much of the time were gone. None where nothing would be left."""
    return total / (total - saved) if saved < 0.999 * total else None


def split_phases(selection: Excerpt, find_startup: bool = True) -> Phases:
    whole = Breakdown.of(selection)
    end = startup_end(selection) if find_startup else None
    if end is None:
        return Phases(whole, whole)
    return Phases(
        whole, Breakdown.of(selection.between(end, None)), Breakdown.of(selection.between(None, end))
    )

"""What a whole application did on its GPUs, whichever tool recorded it, and sums over it.

Times are in nanoseconds. Events are rows of NumPy arrays, since a trace holds millions. A `name` is an index
into `Timeline.names`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from ado.system.userfile import UserFile

UNKNOWN = -(2**62)  # in place of a time, a size or an id that the trace lacks
MAX_TIME_NS = 10**17  # three years: anything later is damage, and would overflow the sums
PARETO_SHARE = 0.8

API_VERSION = re.compile(r"(_ptsz|_ptds|_v\d+)+$")  # what ends the name of a CUDA call
LAUNCH_CALL = re.compile("Launch(Cooperative)?Kernel|GraphLaunch")

_FOREVER = 2**62


class Kind(IntEnum):
    KERNEL = 0
    COLLECTIVE = 1  # a kernel that talks to other GPUs
    GRAPH = 2  # a CUDA graph traced as a whole, which hides its kernels
    H2D = 3
    D2H = 4
    D2D = 5
    PEER = 6
    OTHER_COPY = 7
    MEMSET = 8


KERNELS = (Kind.KERNEL, Kind.COLLECTIVE)
COMPUTE = (Kind.KERNEL, Kind.GRAPH)
TRANSFERS = (Kind.H2D, Kind.D2H)
COPIES = (*TRANSFERS, Kind.D2D, Kind.PEER, Kind.OTHER_COPY)
COPY_NAMES = {
    Kind.H2D: "host to device",
    Kind.D2H: "device to host",
    Kind.D2D: "within the device",
    Kind.PEER: "peer to peer",
    Kind.OTHER_COPY: "other copies",
    Kind.MEMSET: "memsets",
}


class HostMemory(IntEnum):
    """The host's side of a transfer."""

    UNSTATED = 0
    PAGEABLE = 1
    PINNED = 2
    MANAGED = 3
    FAULTED = 4  # managed, and migrated because of a page fault


_SPAN = [("start", "i8"), ("end", "i8"), ("name", "i4"), ("process", "i8"), ("thread", "i8")]
HOST_EVENT = np.dtype(_SPAN)
# `launched` is when the call that issued the work began, and `thread` made that call.
ACTIVITY = np.dtype(
    [*_SPAN, ("gpu", "i4"), ("kind", "i1"), ("memory", "i1"), ("bytes", "i8"), ("launched", "i8")]
)


@dataclass(frozen=True)
class TracedGpu:
    label: str  # GPU 0, or rank 3
    name: str | None = None
    arch: str | None = None


@dataclass
class Timeline:
    gpus: list[TracedGpu]
    names: list[str]
    activities: np.ndarray  # of ACTIVITY: kernels, copies and memsets
    calls: np.ndarray = field(default_factory=lambda: np.empty(0, HOST_EVENT))  # of the CUDA API
    ranges: np.ndarray = field(default_factory=lambda: np.empty(0, HOST_EVENT))  # NVTX, or PyTorch's ops
    capture_ns: int | None = None  # how long the profiler recorded
    version: str | None = None  # of the profiler
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def named(self, events: np.ndarray, pattern: re.Pattern[str]) -> np.ndarray:
        wanted = [index for index in np.unique(events["name"]).tolist() if pattern.search(self.names[index])]
        return events[np.isin(events["name"], wanted)]

    def last_end(self) -> int | None:
        ends = (events["end"].max(initial=0) for events in (self.activities, self.calls, self.ranges))
        return int(max(ends)) or None


@dataclass(frozen=True)
class Operation:
    """All the launches of one kernel, or all the copies of one sort."""

    name: str
    kind: Kind
    count: int
    total_ns: float
    bytes: float | None = None
    memory: HostMemory = HostMemory.UNSTATED
    alone_ns: float = 0  # the time for which no other compute kernel runs on its GPU to hide it


class Operations(list[Operation]):
    def only(self, *kinds: Kind) -> "Operations":
        return self.where(lambda op: op.kind in kinds)

    def where(self, wanted: Callable[[Operation], object]) -> "Operations":
        return Operations(filter(wanted, self))

    def merged(self) -> "Operations":
        """Of kernels: one for each name."""
        by_name: dict[str, Operation] = {}
        for op in self:
            if known := by_name.get(op.name):
                count, total = known.count + op.count, known.total_ns + op.total_ns
                op = Operation(op.name, op.kind, count, total, alone_ns=known.alone_ns + op.alone_ns)
            by_name[op.name] = op
        return Operations(by_name.values())

    def longest_first(self) -> "Operations":
        return Operations(sorted(self, key=lambda op: -op.total_ns))

    @property
    def total_ns(self) -> float:
        return sum(op.total_ns for op in self)

    @property
    def total_count(self) -> int:
        return sum(op.count for op in self)

    @property
    def total_bytes(self) -> float | None:
        return (
            sum(op.bytes or 0 for op in self) if self and all(op.bytes is not None for op in self) else None
        )

    @property
    def gbps(self) -> float | None:
        return self.total_bytes / self.total_ns if self.total_bytes and self.total_ns else None

    @property
    def pareto_count(self) -> int:
        """How few of these, which come longest first, make 80% of their time."""
        enough, running = PARETO_SHARE * self.total_ns, accumulate(op.total_ns for op in self)
        return next((count for count, so_far in enumerate(running, 1) if so_far >= enough), 0)


@dataclass
class Summary:
    """Totals with no timestamps, which is all that most of `nsys stats` gives."""

    operations: Operations
    calls_ns: dict[str, float]
    notes: list[str]
    warnings: list[str]

    @property
    def kernels(self) -> Operations:
        return self.operations.only(*KERNELS).longest_first()


class Names(dict[str, int]):
    """Numbers each name as it is first looked up, so that `list(names)` is `Timeline.names`."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


# The collective libraries, and the kernels of DeepEP, vLLM, PyTorch, TensorRT-LLM and Transformer Engine.
_COMMUNICATES = re.compile(
    r"^(void )?(nccl|rccl|msccl|nvshmem|deep_ep::(intra|inter)node|userbuffers_)"
    r"|cross_device_reduce|(one|two)_?shot_?all_?reduce|multimem_(all|one|reduce)",
    re.IGNORECASE,
)


def kernel_kind(name: str) -> Kind:
    return Kind.COLLECTIVE if _COMMUNICATES.search(name) else Kind.KERNEL


def of_kind(activities: np.ndarray, *kinds: Kind) -> np.ndarray:
    return activities[np.isin(activities["kind"], kinds)]


def groups(events: np.ndarray, column: str) -> Iterator[tuple[int, np.ndarray]]:
    """The events with each value of a column, in their order."""
    order = np.argsort(events[column], kind="stable")
    values, firsts = np.unique(events[column][order], return_index=True)
    for value, members in zip(values.tolist(), np.split(order, firsts[1:]), strict=False):
        yield value, events if len(values) == 1 else events[members]


# HtoD and Host-to-Device alike. An array (A) is on the device.
_DIRECTION = re.compile(r"\b([HDAP])(?:to|2|[a-z]+-to-)([HDAP])")
_KINDS = {"HD": Kind.H2D, "DH": Kind.D2H, "DD": Kind.D2D, "PP": Kind.PEER}


def copy_kind(name: str) -> Kind:
    """From a name such as `[CUDA memcpy Host-to-Device]` or `Memcpy DtoH (Device -> Pinned)`."""
    if "memset" in name.lower():
        return Kind.MEMSET
    found = _DIRECTION.search(name)
    return _KINDS.get("".join(found.groups()).replace("A", "D") if found else "", Kind.OTHER_COPY)


def host_memory(text: str) -> HostMemory:
    words = {"unified": HostMemory.MANAGED, "pageable": HostMemory.PAGEABLE, "pinned": HostMemory.PINNED}
    words["managed"] = HostMemory.MANAGED
    return next((memory for word, memory in words.items() if word in text.lower()), HostMemory.UNSTATED)


# CUPTI's codes for a copy, which nsys extends with managed memory's migrations, 11 to 13.
_COPY_CODES = {Kind.H2D: (1, 3, 11), Kind.D2H: (2, 4, 12), Kind.D2D: (5, 6, 7, 8, 13), Kind.PEER: (10,)}
_MEMORY_CODES = {HostMemory.PAGEABLE: (1,), HostMemory.PINNED: (2,), HostMemory.MANAGED: (5, 7)}


def classify_copies(copies: np.ndarray, code: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Fill in `kind` and `memory`, from CUPTI's codes for each copy and for the memory at its ends."""
    copies["kind"] = Kind.OTHER_COPY
    for kind, codes in _COPY_CODES.items():
        copies["kind"][np.isin(code, codes)] = kind
    host_side = np.select([copies["kind"] == Kind.H2D, copies["kind"] == Kind.D2H], [source, target])
    for memory, codes in _MEMORY_CODES.items():
        copies["memory"][np.isin(host_side, codes)] = memory


def new_activities(count: int) -> np.ndarray:
    activities = np.zeros(count, ACTIVITY)
    for column in ("bytes", "launched", "process", "thread"):
        activities[column] = UNKNOWN
    return activities


def positions_in(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among unsorted values. For one that is not there, some other place."""
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted(values[order], wanted).clip(max=len(order) - 1)]


def link_launches(activities: np.ndarray, wanted: np.ndarray, calls: np.ndarray, offered: np.ndarray) -> None:
    """Fill in who issued each activity. `wanted` and `offered` are the correlation ids of either side."""
    if not len(calls):
        return
    match = positions_in(offered, wanted)
    found = (offered[match] == wanted) & (wanted != UNKNOWN)
    for ours, theirs in (("launched", "start"), ("process", "process"), ("thread", "thread")):
        activities[ours][found] = calls[theirs][match[found]]


def checked(timeline: Timeline, file: UserFile) -> Timeline:
    """Drop events whose times are impossible, as a profiler's last buffers can hold, and sort the rest."""
    total = len(timeline.activities)
    activities = _possible(timeline.activities)
    if total and not len(activities):
        raise file.error("no GPU event has a possible start and end; the trace is damaged")
    if dropped := total - len(activities):
        timeline.warnings.append(f"Left out {dropped:,} of {total:,} GPU events with impossible times.")
    timeline.activities = activities[np.argsort(activities["start"], kind="stable")]
    timeline.calls, timeline.ranges = _possible(timeline.calls), _possible(timeline.ranges)
    return timeline


def _possible(events: np.ndarray) -> np.ndarray:
    start, end = events["start"], events["end"]
    good = (start > -MAX_TIME_NS) & (start <= end) & (end < MAX_TIME_NS)
    return events if good.all() else events[good]


@dataclass(frozen=True)
class Intervals:
    """A set of moments, in which overlap counts once. The intervals are sorted, and apart from each other."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def union(cls, starts: ArrayLike, ends: ArrayLike) -> "Intervals":
        first, last = np.asarray(starts, "i8"), np.asarray(ends, "i8")
        first, last = first[last > first], last[last > first]
        if not len(first):
            return cls(first, last)
        order = np.argsort(first, kind="stable")
        first, reach = first[order], np.maximum.accumulate(last[order])
        apart = first[1:] > reach[:-1]
        return cls(first[np.append(True, apart)], reach[np.append(apart, True)])

    @classmethod
    def of(cls, events: np.ndarray) -> "Intervals":
        return cls.union(events["start"], events["end"])

    @classmethod
    def common(cls, sets: Sequence["Intervals"]) -> "Intervals":
        """The moments that are in two or more of them."""
        starts = np.sort(np.concatenate([np.zeros(0, "i8"), *(own.starts for own in sets)]))
        ends = np.sort(np.concatenate([np.zeros(0, "i8"), *(own.ends for own in sets)]))
        return cls.union(starts[1:], ends[:-1])

    @classmethod
    def between(cls, start: int | None, end: int | None) -> "Intervals":
        return cls.union([-_FOREVER if start is None else start], [_FOREVER if end is None else end])

    @classmethod
    def around(cls, events: np.ndarray) -> "Intervals":
        """From the first start to the last end."""
        return cls.between(events["start"].min(), events["end"].max()) if len(events) else cls.of(events)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def total(self) -> int:
        return int(self.lengths.sum())

    def where(self, keep: np.ndarray) -> "Intervals":
        return Intervals(self.starts[keep], self.ends[keep])

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals.union(np.append(self.starts, other.starts), np.append(self.ends, other.ends))

    def __invert__(self) -> "Intervals":
        return Intervals.union(np.append(-_FOREVER, self.ends), np.append(self.starts, _FOREVER))

    def __and__(self, other: "Intervals") -> "Intervals":
        return ~(~self | ~other)

    def __sub__(self, other: "Intervals") -> "Intervals":
        return ~(~self | other)

    def before(self, times: np.ndarray) -> np.ndarray:
        """How much of the set lies before each time."""
        if not len(self):
            return np.zeros(len(times), "i8")
        index = (np.searchsorted(self.starts, times, side="right") - 1).clip(min=0)
        return (
            self._earlier[index]
            + np.minimum(times, self.ends[index]).clip(min=self.starts[index])
            - self.starts[index]
        )

    @cached_property
    def _earlier(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def overlap(self, other: "Intervals") -> int:
        return int((self.before(other.ends) - self.before(other.starts)).sum())

    def within(self, events: np.ndarray) -> np.ndarray:
        """How much of the set lies inside each event."""
        return self.before(events["end"]) - self.before(events["start"])

    def index_of(self, times: np.ndarray) -> np.ndarray:
        """The interval that holds each time, or -1."""
        if not len(self):
            return np.full(len(times), -1)
        index = np.searchsorted(self.starts, times, side="right") - 1
        return np.where(times <= self.ends[index], index, -1)

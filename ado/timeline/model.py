"""What a whole application did on its GPUs, whichever tool recorded it. Times are in nanoseconds.

Events are rows of NumPy arrays, since a trace holds millions. A `name` is an index into `Timeline.names`.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

UNKNOWN = -(2**62)  # in place of a time, a size or an id that the trace lacks
MAX_TIME_NS = 10**17  # three years: anything later is damage, and would overflow the sums


class Kind(IntEnum):
    KERNEL = 0
    COLLECTIVE = 1  # a kernel of NCCL's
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


class Memory(IntEnum):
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


@dataclass(frozen=True)
class Operation:
    """All the launches of one kernel, or all the copies of one sort."""

    name: str
    kind: Kind
    count: int
    total_ns: float
    bytes: float | None = None
    memory: Memory = Memory.UNSTATED
    covered_ns: float | None = None  # the total, with launches that overlap on one GPU counted once


@dataclass
class Summary:
    """Totals with no timestamps, which is all that most of `nsys stats` gives."""

    operations: list[Operation]
    calls_ns: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Names(dict[str, int]):
    """Numbers each name as it is first looked up, so that `list(names)` is `Timeline.names`."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


def kernel_kind(name: str) -> Kind:
    return Kind.COLLECTIVE if re.match(r"(void )?(nccl|rccl|msccl)", name) else Kind.KERNEL


def of_kind(activities: np.ndarray, *kinds: Kind) -> np.ndarray:
    return activities[np.isin(activities["kind"], kinds)]

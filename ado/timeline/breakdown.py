"""Where each GPU's time went, with overlap counted once, and the totals of each kernel and sort of copy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ado.timeline.gaps import Gaps, sort_gaps
from ado.timeline.intervals import Intervals
from ado.timeline.model import (
    COMPUTE,
    COPIES,
    KERNELS,
    TRANSFERS,
    UNKNOWN,
    Kind,
    Memory,
    Operation,
    Timeline,
    of_kind,
)
from ado.timeline.selection import Lane, Selection, groups

COPY_NAMES = {
    Kind.H2D: "host to device",
    Kind.D2H: "device to host",
    Kind.D2D: "within the device",
    Kind.PEER: "peer to peer",
    Kind.OTHER_COPY: "other copies",
    Kind.MEMSET: "memsets",
}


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
            exposed | Intervals.of(transfers[transfers["memory"] == Memory.FAULTED])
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
                    Operation(COPY_NAMES[Kind(kind)], Kind(kind), len(own), total, size, Memory(memory))
                )
        return found


@dataclass(frozen=True)
class Breakdown:
    selection: Selection
    gpus: list[GpuTime]

    @classmethod
    def of(cls, selection: Selection) -> "Breakdown":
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
    def kernels(self) -> list[Operation]:
        """Summed over the GPUs, longest first."""
        merged: dict[str, Operation] = {}
        for op in (op for gpu in self.gpus for op in gpu.kernels):
            if known := merged.get(op.name):
                covered = (known.covered_ns or 0) + (op.covered_ns or 0)
                op = replace(
                    op,
                    count=known.count + op.count,
                    total_ns=known.total_ns + op.total_ns,
                    covered_ns=covered,
                )
            merged[op.name] = op
        return sorted(merged.values(), key=lambda op: -op.total_ns)

    @property
    def copies(self) -> list[Operation]:
        return [op for gpu in self.gpus for op in gpu.copies]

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

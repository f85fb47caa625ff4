"""DRAM traffic of sampled launches.

Scaling a sample's misses would fetch shared data once for every run, so this goes by whole buffers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ado.emulator import Footprint, Result

_UNTOUCHED = Footprint(0, 0, 0)


@dataclass
class Sample:
    runs: Sequence[Result]  # of equal length, each begun with a cold L2
    together: Result | None  # the same blocks as one launch, which shows what the runs have in common
    blocks: int
    wave: int  # blocks that the GPU holds at once
    sizes: Mapping[str, int]  # of the buffers

    @cached_property
    def scale(self) -> float:
        return self.blocks / sum(run.blocks_run for run in self.runs)

    def extend(self, measure: Callable[[Result], float]) -> float:
        """For what does not add up, such as distinct bytes: each run adds as much as the sampled ones did."""
        count = len(self.runs)
        one = sum(map(measure, self.runs)) / count
        step = (measure(self.together) - one) / (count - 1) if self.together else one
        return one + step * (self.scale * count - 1)

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        def distinct(name: str, column: int) -> int:
            extended = self.extend(lambda run: run.footprints.get(name, _UNTOUCHED)[column])
            return round(min(extended, self.sizes.get(name, extended)))

        names = dict.fromkeys(name for run in self.runs for name in run.footprints)
        return {name: Footprint(*(distinct(name, column) for column in range(3))) for name in names}

    def rereads(self, capacity: int) -> float:
        """Bytes fetched again because L2 lost them: within a run, and from one wave to the next."""
        within = sum(
            max(0, run.total.dram_read_bytes - sum(part.read_bytes for part in run.footprints.values()))
            for run in self.runs
        )
        distinct = {name: part.read_bytes for name, part in self.footprints.items()}
        # What would be read if no run found another's data in L2.
        apart = {
            name: self.scale * sum(run.footprints.get(name, _UNTOUCHED).read_bytes for run in self.runs)
            for name in distinct
        }
        shared = {name: size for name, size in distinct.items() if round(apart[name]) > size}
        if sum(shared.values()) <= capacity:
            return within * self.scale
        waves = max(1.0, self.blocks / self.wave)
        return within * self.scale + sum(
            min(apart[name], waves * size) - size for name, size in shared.items()
        )


class Residency:
    """Which buffers L2 holds from one launch to the next. It starts cold."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held: dict[str, Footprint] = {}  # oldest first; the written bytes are still dirty
        self.unnamed_dirty = 0.0  # what a launch larger than L2 left behind, which is not reused

    def launch(self, sample: Sample) -> tuple[float, float]:
        """The bytes that it reads from DRAM, and writes to it."""
        footprints = sample.footprints
        touched = sum(part.touched_bytes for part in footprints.values())
        read = sample.rereads(self.capacity) + sum(part.read_bytes for part in footprints.values())
        if touched > self.capacity:
            written = sum(part.written_bytes for part in footprints.values())
            left = written * self.capacity / touched
            evicted = self.unnamed_dirty + sum(part.written_bytes for part in self.held.values())
            self.held, self.unnamed_dirty = {}, left
            return read, written - left + evicted
        for name, part in footprints.items():
            before = self.held.pop(name, _UNTOUCHED)
            read -= min(part.read_bytes, before.touched_bytes)
            self.held[name] = Footprint(*map(max, part, before))
        evicted = 0
        while sum(part.touched_bytes for part in self.held.values()) > self.capacity:
            evicted += self.held.pop(next(iter(self.held))).written_bytes
        return read, evicted

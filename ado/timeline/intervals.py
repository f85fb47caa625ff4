"""Sets of moments, in which overlap counts once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_FOREVER = 2**62


@dataclass(frozen=True)
class Intervals:
    """Sorted, and apart from each other."""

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
        lengths = self.lengths
        earlier = np.cumsum(lengths) - lengths
        return earlier[index] + (times - self.starts[index]).clip(0, lengths[index])

    def within(self, events: np.ndarray) -> np.ndarray:
        """How much of the set lies inside each event."""
        return self.before(events["end"]) - self.before(events["start"])

    def index_of(self, times: np.ndarray) -> np.ndarray:
        """The interval that holds each time, or -1."""
        if not len(self):
            return np.full(len(times), -1)
        index = np.searchsorted(self.starts, times, side="right") - 1
        return np.where(times <= self.ends[index], index, -1)

"""What a launch would gain if some units had less to do, or its warps waited less.

It is the time model run backwards: the waiting is what the units' work does not explain of the time.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ado.analysis.time_model import MEMORY_PIPES, overlapped, queued, settle
from ado.hardware.rates import Overlap

_SHARED = ("dram", "l2", "atomic", "memory")
_FULLEST = 0.995
_FILLED, _FULL_UNIT = 0.87, 0.92
# Between these shares of the time, a unit goes from one of several causes to the only one.
_BUSY, _PACING = 0.4, 0.7


def amdahl(share: float, speedup: float) -> float:
    """The gain of the whole, when that share of its time gains `speedup`."""
    return 1 / (1 - share + share / speedup)


@dataclass(frozen=True)
class Pace:
    """Times are shares of the launch's own, less what launching costs."""

    busy: Mapping[str, float]  # by unit, at the rates that can be attained
    usual_wait: float  # of such a grid, where nothing holds its loads up
    global_share: float  # of L1's work
    rules: Overlap

    def after(self, scales: Mapping[str, float], overlap: float) -> float:
        """The share of the time that is left."""
        busy = {unit: min(share, _FULLEST) for unit, share in self.busy.items()}
        working, shared, dram = self._working(busy), self._shared(busy), busy.get("dram", 0.0)
        power = self.rules.math_overlap
        slower = queued(dram, self.rules.copy_queueing)
        wait = max(0.0, 1 - working**power) ** (1 / power) / slower
        # Behind a full unit, warps queue for that unit. Those waits go with its work.
        blame = min(1.0, max(0.0, (max(working, shared) - _BUSY) / (_PACING - _BUSY)))
        wait -= blame * max(0.0, wait - self.usual_wait)
        # What is then unexplained is the busiest unit's own inefficiency.
        pacing = self._shared if blame and shared > working else self._working
        stretch = max(0.0, 1 - (wait * slower) ** power) ** (1 / power) / (pacing(busy) or 1)

        busy = {unit: share * scales.get(unit, 1.0) for unit, share in busy.items()}
        # One flaw can keep its unit full. The mix of work that is left will not.
        eased = min(working, self._working(busy) / _FILLED) / max(1.0, working)
        fullest = max((share for unit, share in busy.items() if unit not in _SHARED), default=0.0)
        working = max(eased, stretch * pacing(busy))
        dram = busy.get("dram", 0.0)
        wait -= (1 - scales.get("dram", 1.0)) * max(0.0, wait - self.usual_wait)

        def given(time: float) -> float:
            waiting = wait / overlap * queued(dram / time, self.rules.copy_queueing)
            return overlapped(working, waiting, power=power)

        return min(1.0, settle(given, max(dram, self._shared(busy), fullest / _FULL_UNIT, 1e-4)))

    def _working(self, busy: Mapping[str, float]) -> float:
        memory = max(busy.get(unit, 0.0) for unit in MEMORY_PIPES)
        others = (share for unit, share in busy.items() if unit not in (*MEMORY_PIPES, *_SHARED))
        return overlapped(memory, max(others, default=0.0), power=self.rules.unit_overlap)

    def _shared(self, busy: Mapping[str, float]) -> float:
        # L2 is as busy as DRAM in any stream. Only what goes beyond that is its own doing.
        l2 = busy.get("l2", 0.0) * (busy.get("l2", 0.0) > 1.25 * busy.get("dram", 0.0))
        held = min(l2, self.global_share * busy.get("l1", 0.0))
        caches = overlapped(l2, held, power=self.rules.unit_overlap)
        return min(_FULLEST, max(caches, busy.get("atomic", 0.0), busy.get("memory", 0.0)))

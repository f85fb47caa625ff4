"""Time queued work with events."""

import gc
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise

from ado.measure.cuda import driver
from ado.measure.cuda.gate import Gate

Step = Callable[[], object]

# A busy host can miss the gate once. Work that misses it twice running waits for the device itself.
_ATTEMPTS = 2
_SHORTEST_US = 0.032  # one tick of the finest event clock


class Stopwatch:
    def __init__(self, gate: Gate, before: Step, during: Step) -> None:
        """`before` queues what must precede each timing, and `during` runs while the GPU works."""
        self.gate, self.before, self.during = gate, before, during
        self.gated = True
        self._events: list[driver.Event] = []

    def time(self, steps: Sequence[Step]) -> list[float]:
        """The µs that each step took on the device."""
        for _ in range(_ATTEMPTS if self.gated else 0):
            times = self._once(steps)
            if not self.gate.gave_up:
                return times
        self.gated = False
        return self._once(steps)

    def _once(self, steps: Sequence[Step]) -> list[float]:
        self._events += [driver.new_event() for _ in range(len(steps) + 1 - len(self._events))]
        events = self._events[: len(steps) + 1]
        self.before()
        # A collection could outlast the gate, or free device memory, which waits for the device.
        gc.disable()
        with self.gate.closed() if self.gated else nullcontext():
            events[0].record()
            for step, event in zip(steps, events[1:], strict=True):
                step()
                event.record()
        gc.enable()
        self.during()
        driver.synchronize()
        return [max(driver.elapsed_us(start, end), _SHORTEST_US) for start, end in pairwise(events)]

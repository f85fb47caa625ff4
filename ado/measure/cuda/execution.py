"""One variant's calls on the GPU, inside a worker."""

import gc
import random
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np

from ado.measure.checking import Results, overwritten
from ado.measure.cuda import driver
from ado.measure.cuda.code import Code
from ado.measure.cuda.cupti import Tracer
from ado.measure.cuda.harness import Array, Harness
from ado.measure.cuda.problem import needs_host
from ado.measure.data import (
    FIRST,
    VARIED,
    Conversion,
    Draw,
    poison_byte,
    share_of_positive_rows,
)
from ado.measure.python.calls import Variant
from ado.model.dtypes import numpy_dtype
from ado.model.job import Job, buffers_of
from ado.system.errors import WrongResult

Step = Callable[[], Any]

# A GPU lets a small overrun pass in silence, so each buffer lies between two margins that show one.
_MARGIN = 512
_MARGIN_BYTE = 0xFF  # NaN in every float, so that reading past an input spoils the result too
_PAGE = 4096  # a buffer moves by multiples of this, and so keeps its alignment
_LEAST_PLAY, _MOST_PLAY = 1 << 16, 32 << 20
# A busy host can miss the gate once. Work that misses it twice running waits for the device itself.
_MOST_MISSES = 2
_SHORTEST_US = 0.032  # one tick of the finest event clock


class Arena:
    """Memory for the buffers of several variants, which take turns in it."""

    def __init__(self, jobs: Sequence[Job], flush_bytes: int = 0) -> None:
        sizes: dict[str, int] = {}
        for name, buffer in (pair for job in jobs for pair in job.buffers.items()):
            sizes[name] = max(sizes.get(name, 0), buffer.nbytes)
        self._play = {name: min(max(size, _LEAST_PLAY), _MOST_PLAY) for name, size in sizes.items()}
        self._memory = {n: driver.allocate(size + self._play[n] + 2 * _PAGE) for n, size in sizes.items()}
        self._flush = Array.empty([flush_bytes], np.dtype(np.uint8)) if flush_bytes else None
        self._random = random.Random(0)
        self.move()

    def move(self) -> None:
        """Where buffers lie changes a kernel's time by some percent, so one place is not enough."""
        self.places = {
            name: memory + _PAGE * self._random.randint(1, self._play[name] // _PAGE)
            for name, memory in self._memory.items()
        }

    def flush(self) -> None:
        if self._flush:
            driver.fill(self._flush.address, 0, self._flush.nbytes)


class CudaExecution:
    def __init__(
        self, code: Code, harness: Harness, arena: Arena, seed: int, on_device: Collection[str]
    ) -> None:
        self.job, self.code, self.harness, self.arena, self.seed = code.job, code, harness, arena, seed
        self.specs, self._problem = code.job.buffers, buffers_of(code.job.problem)
        constants = (n for n, b in self.specs.items() if b.init and b.role in ("output", "scratch"))
        self._drawn = {*on_device, *(name for name in constants if not needs_host(self.specs[name]))}
        self.conversion = Conversion(code.job, seed, self._drawn)
        # The draw rounds from fp32 by itself. Any other change starts from the kernel's own layout.
        self._originals = {
            name: Array.like(own)
            for name, own in self._problem.items()
            if name in on_device
            and (self.specs[name].axes or own.dtype not in ("float32", self.specs[name].dtype))
        }
        self._variant = Variant(code.job, seed, on_gpu=True) if code.job.function else None
        self.tracer: Tracer | None = None  # while it is set, a call's time is its kernels' span
        self.during: Step = lambda: None  # runs while the GPU works
        self._misses = 0
        self._has_run = False
        self._events = [driver.new_event() for _ in range(max(1, len(code.launches)) + 1)]
        self._staged: dict[str, tuple[object, Array]] = {}
        self._results: dict[str, Array] = {}
        self.load()

    @property
    def is_gated(self) -> bool:
        """Not for a variant that waits for the GPU, which cannot be queued ahead."""
        return self._misses < _MOST_MISSES

    def load(self) -> None:
        """A copy of the code, with fresh __device__ variables, which a source's kernels share."""
        programs = {step.program.cubin_path: step.program for step in self.code.launches}
        self._modules = {path: driver.load(program) for path, program in programs.items()}
        self._places: object = None

    def call(self, draw: Draw) -> float | None:
        times = self._timed(draw, apart=False)
        if self.tracer:
            span_us = self.tracer.span_us()
            return span_us if times else None
        return times[0] if times else None

    def results(self) -> Results:
        return self._results

    def require_intact(self, draw: Draw) -> None:
        for name, array in self._arrays.items():
            for side, offset in (("before the start", -_MARGIN), ("past the end", array.nbytes)):
                margin = Array(array.memory + offset, np.dtype(np.uint8), (_MARGIN,))
                if (margin.download() != _MARGIN_BYTE).any():
                    raise WrongResult(f"it wrote {side} of {name}")
        for name, array in self._arrays.items():
            if self.specs[name].role == "input":
                now = self.harness.checksum(array)
                self._fill(name, draw)
                if self.harness.checksum(array) != now:
                    raise overwritten(self.job, name)

    def launch_times(self, draw: Draw) -> list[float] | None:
        """An event between two launches takes time of its own, so these add up to more than a call."""
        return self._timed(draw, apart=True)

    def wall_us(self, draw: Draw) -> float:
        """What a caller waits, with the cost of launching."""
        self.set_up(draw)
        start = time.perf_counter_ns()
        self.work()
        driver.synchronize()
        return (time.perf_counter_ns() - start) / 1e3

    def conversion_us(self) -> float:
        """Of the inputs that are drawn here, to this variant's dtypes and layout."""
        changed = [
            n for n, own in self._problem.items() if own.role in ("input", "inout") and own != self.specs[n]
        ]
        total = 0.0
        made = (name for name, (values, _) in self._staged.items() if isinstance(values, Array))
        for name in self._drawn.union(made).intersection(changed):
            original = self._originals.get(name) or Array.like(self._problem[name])
            self._events[0].record()
            self._convert(name, original)
            self._events[1].record()
            driver.synchronize()
            total += driver.elapsed_us(*self._events[:2])
        return total

    def set_up(self, draw: Draw) -> None:
        """For a call of `work` that is timed in some other way."""
        self._stage(draw)
        self._queue_start(draw)
        driver.synchronize()

    def reset(self, draw: Draw) -> None:
        """Only the buffers that the variant both reads and writes."""
        for name, buffer in self.specs.items():
            if buffer.needs_reset:
                self._fill(name, draw)

    def _timed(self, draw: Draw, apart: bool) -> list[float] | None:
        """None if the work started before it was all queued."""
        self._stage(draw)
        steps = self._launches if apart else [self.work]
        events, gated = self._events[: len(steps) + 1], self.is_gated and self._has_run
        self._results = {name: Array.like(b) for name, b in self.specs.items() if b.is_result}
        # A collection could outlast the gate, or free device memory, which waits for the device.
        gc.disable()
        # The inputs are written behind the gate, so work that does not wait its turn finds the old ones.
        with self.harness.gate() if gated else nullcontext():
            self._queue_start(draw)
            if not gated:
                driver.synchronize()
            self._mark()
            events[0].record()
            for step, event in zip(steps, events[1:], strict=True):
                # An object of another library may do its work only when it is read.
                value = step()
                is_late = self._variant is not None and self._variant.is_plain(value)
                returned = {} if is_late else self._views(value)
                event.record()
            self._mark()
            returned = self._views(value) if is_late else returned
            if not self._has_run:
                driver.synchronize()  # so that a side stream is reported as one, by the next call
            self._queue_end(returned)
        gc.enable()
        self.during()
        driver.synchronize()
        for name, value in returned.items():
            if isinstance(value, np.ndarray):
                self._results[name] = Array.upload(value)
        self._has_run = True
        if gated:
            self._misses = self._misses + 1 if self.harness.gate_gave_up else 0
        if gated and self._misses:
            return None
        return [max(driver.elapsed_us(start, end), _SHORTEST_US) for start, end in pairwise(events)]

    def _stage(self, draw: Draw) -> None:
        """All that may wait for the device."""
        for name, values in self.conversion.initial(draw).items():
            if name not in self._staged or self._staged[name][0] is not values:
                if isinstance(values, Array):
                    axes = self.specs[name].axes
                    self._staged[name] = values, values.transposed(axes) if axes else values
                else:
                    self._staged[name] = values, Array.upload(values)
        if self._places is not self.arena.places:
            self._bind(draw)
        driver.forget_persisting()

    def _bind(self, draw: Draw) -> None:
        job, self._places = self.job, self.arena.places
        self._arrays = {
            name: Array(self.arena.places[name], numpy_dtype(buffer.dtype), buffer.shape)
            for name, buffer in self.specs.items()
        }
        addresses = {name: array.address for name, array in self._arrays.items()}
        self._launches = launches = [
            driver.launcher(self._modules[step.program.cubin_path], step, addresses)
            for step in self.code.launches
        ]
        self.work: Step = lambda: _call_each(launches)
        if self._variant:
            self.work = self._variant.bind(self._arrays)
        if job.graph:
            self._queue_start(draw)
            driver.synchronize()
            self.work = driver.capture(self.work)

    def _queue_start(self, draw: Draw) -> None:
        for name, array in self._arrays.items():
            for offset in (-_MARGIN, array.nbytes):
                driver.fill(array.address + offset, _MARGIN_BYTE, _MARGIN)
            self._fill(name, draw)
        self.arena.flush()

    def _fill(self, name: str, draw: Draw) -> None:
        array, buffer = self._arrays[name], self.specs[name]
        if name in self._staged:
            self.harness.convert(array, self._staged[name][1])
        elif name not in self._drawn:
            driver.fill(array.address, poison_byte(buffer), array.nbytes)
        elif buffer.role in ("output", "scratch"):
            self.harness.draw(array, name, buffer, self.seed, FIRST)
        else:
            original = self._originals.get(name)
            positive = share_of_positive_rows(self.job, name) if draw.number == VARIED else 0.5
            self.harness.draw(original or array, name, self._problem[name], self.seed, draw.number, positive)
            if original:
                self._convert(name, original)

    def _convert(self, name: str, original: Array) -> None:
        axes = self.specs[name].axes
        self.harness.convert(self._arrays[name], original.transposed(axes) if axes else original)

    def _views(self, returned: Any) -> dict[str, Array | np.ndarray]:
        if returned is None or self._variant is None:
            return {}
        return {
            name: value if isinstance(value, Array) else np.array(value, numpy_dtype(self.specs[name].dtype))
            for name, value in self._variant.results(returned).items()
        }

    def _queue_end(self, returned: dict[str, Array | np.ndarray]) -> None:
        """The results are copied at once, so that work which is still going on does not count."""
        for name, copy in self._results.items():
            if isinstance(source := returned.get(name, self._arrays[name]), Array):
                self.harness.convert(copy, source)
        for source in returned.values():
            # A later call that skips its work could be handed this memory again, with inputs from a file.
            if isinstance(source, Array) and source.strides is None and not self._holds(source.address):
                driver.fill(source.address, _MARGIN_BYTE, source.nbytes)

    def _holds(self, address: int) -> bool:
        return any(0 <= address - array.address < array.nbytes for array in self._arrays.values())

    def _mark(self) -> None:
        if self.tracer:
            self.harness.mark()


def _call_each(steps: Sequence[Step]) -> None:
    for step in steps:
        step()

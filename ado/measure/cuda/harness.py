"""Arrays on the GPU, and the calls of ado's own kernels in harness.cu."""

import math
import statistics
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from ado.measure.checking import Errors
from ado.measure.cuda import driver
from ado.measure.cuda.code import HARNESS_KERNELS
from ado.measure.data import (
    ROW_OFFSETS,
    ROW_SCALES,
    VARIED,
    distribution,
    has_varied_rows,
    name_seed,
    row_length,
)
from ado.measure.python.arrays import dtype_of, is_on_gpu, library_of
from ado.model.dtypes import DType, numpy_dtype
from ado.model.job import Buffer
from ado.toolchain.program import Program

_TYPES = {name: np.int32(code) for code, name in enumerate(get_args(DType))}
_KINDS = ("constant", "arange", "normal", "uniform", "integers")
_BLOCK, _MOST_BLOCKS = 256, 4096
_MOST_AXES = 32
# Far more than queueing takes, and far less than a display's watchdog allows.
_PATIENCE_NS = 250_000_000
_PROBES, _PAUSE_S = 7, 2e-4
_WATCH_NS = 5_000_000  # longer than a process's turn on the GPU
_LEAST_GAP_NS = 100_000
_LONG_WAIT_S = 1e-3  # a turn is about 2 ms, and an idle GPU answers within 0.1 ms
_BUSY_SHARE = 0.2  # of the GPU's time: a desktop's windows take less


@dataclass(frozen=True)
class Array:
    """CuPy's own cannot hold every dtype, and would compile a kernel for each operation."""

    memory: driver.Memory
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # in elements; None when dense

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: np.dtype) -> "Array":
        return cls(driver.allocate(math.prod(shape) * dtype.itemsize), dtype, tuple(shape))

    @classmethod
    def like(cls, buffer: Buffer) -> "Array":
        return cls.empty(buffer.shape, numpy_dtype(buffer.dtype))

    @classmethod
    def upload(cls, values: np.ndarray) -> "Array":
        dtype = values.dtype if values.dtype.name in _TYPES and values.dtype.isnative else np.dtype(float)
        dense, array = np.asarray(values, dtype, order="C"), cls.empty(values.shape, dtype)
        driver.copy(array.address, dense.ctypes.data, array.nbytes)
        driver.synchronize()
        return array

    @classmethod
    def view_of(cls, value: Any) -> "Array | None":
        """Of any library's array on the GPU. None for what is on the host."""
        if isinstance(value, Array):
            return value
        if not is_on_gpu(value):
            return None
        if library_of(value) == "torch":
            # DLPack refuses a tensor that requires grad, and CuPy's end of it some dtypes.
            memory = driver.borrow(value.data_ptr(), value.nbytes, value)
            steps = None if value.is_contiguous() else value.stride()
            return cls(memory, numpy_dtype(dtype_of(value)), tuple(value.shape), steps)
        view = driver.device_view(value)
        strides = tuple(stride // view.dtype.itemsize for stride in view.strides)
        return cls(view.data, view.dtype, view.shape, None if view.flags.c_contiguous else strides)

    @property
    def address(self) -> int:
        return int(self.memory.ptr)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def transposed(self, axes: Sequence[int]) -> "Array":
        strides = self.strides or [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(strides[axis] for axis in axes))

    def reshape(self, shape: Sequence[int]) -> "Array":
        assert self.strides is None or self.size == 1
        return replace(self, shape=tuple(shape), strides=None)

    def copy(self) -> "Array":
        assert self.strides is None
        driver.copy((copy := Array.empty(self.shape, self.dtype)).address, self.address, self.nbytes)
        return copy

    def for_cupy(self, as_bytes: bool = False) -> Any:
        if as_bytes:
            return driver.as_array(self.memory, (self.nbytes,), np.dtype(np.uint8))
        return driver.as_array(self.memory, self.shape, self.dtype)

    def download(self) -> np.ndarray:
        assert self.strides is None
        values = np.empty(self.shape, self.dtype)
        driver.copy(values.ctypes.data, self.address, self.nbytes)
        driver.synchronize()
        return values


class Harness:
    def __init__(self, program: Program) -> None:
        module = driver.load(program)
        self._kernels = {name: module.get_function(name) for name in HARNESS_KERNELS}
        self._flags = driver.allocate_pinned(8).view(np.int32)
        self._totals = Array.empty([len(Errors._fields)], np.dtype(np.uint64))

    @contextmanager
    def gate(self) -> Iterator[None]:
        """What is queued inside starts at the end. The gate's last use must have finished."""
        self._flags[:] = 0
        self._kernels["ado_hold"]((1,), (1,), (np.uint64(self._flags.ctypes.data), np.uint64(_PATIENCE_NS)))
        try:
            yield
        finally:
            self._flags[0] = 1

    @property
    def gate_gave_up(self) -> bool:
        """Whether the work started early, last time. Wait for the stream before asking."""
        return bool(self._flags[1])

    def mark(self) -> None:
        self._kernels["ado_mark"]((1,), (1,), ())

    def has_busy_neighbour(self) -> bool:
        """Processes take turns: one with long kernels delays an empty one, and any leaves gaps in a loop."""
        waits = []
        for _ in range(_PROBES):
            time.sleep(_PAUSE_S)  # so that this process's turn ends
            start = time.perf_counter()
            self.mark()
            driver.synchronize()
            waits.append(time.perf_counter() - start)
        arguments = (self._cleared_totals(), np.uint64(_WATCH_NS), np.uint64(_LEAST_GAP_NS))
        self._kernels["ado_watch"]((1,), (1,), arguments)
        lost_ns = int(self._totals.download()[0])
        return statistics.median(waits) > _LONG_WAIT_S or lost_ns > _BUSY_SHARE * _WATCH_NS

    def draw(
        self, target: Array, name: str, buffer: Buffer, seed: int, number: int, positive: float = 0.5
    ) -> None:
        """The buffer's distribution, in the target's dtype. `positive` is a share of varied rows."""
        kind, shift, scale = distribution(buffer)
        whole = (int(shift), int(scale)) if kind in ("constant", "integers") else (0, 0)
        row = row_length(buffer.shape) if number == VARIED and has_varied_rows(buffer) else 0
        (state,) = np.random.SeedSequence([seed, name_seed(name), number]).generate_state(1, np.uint64)
        fields = (state, shift, scale, whole[0] % 2**64, min(whole[1], 2**64 - 1), row)
        source = struct.pack("QddQQQ5fi", *fields, *ROW_SCALES, *ROW_OFFSETS, positive, _KINDS.index(kind))
        self._over("ado_draw", target.size, *_typed(target), np.uint64(target.size), driver.by_value(source))

    def convert(self, target: Array, source: Array) -> Array:
        """Copy into a dense array, of any dtype."""
        if source.strides is None and source.dtype == target.dtype:
            driver.copy(target.address, source.address, target.nbytes)
            return target
        shape, strides = (source.shape, source.strides) if source.strides else ((source.size,), (1,))
        layout = np.zeros(1 + 2 * _MOST_AXES, np.int64)
        layout[: 1 + len(shape)] = len(shape), *shape
        layout[1 + _MOST_AXES :][: len(shape)] = strides
        arguments = (
            *_typed(target),
            *_typed(source),
            np.uint64(target.size),
            driver.by_value(layout.tobytes()),
        )
        self._over("ado_convert", target.size, *arguments)
        return target

    def dense(self, array: Array) -> Array:
        return self.convert(Array.empty(array.shape, array.dtype), array) if array.strides else array

    def compare(self, actual: Array, expected: Array, rtol: float, atol: float, limit: float) -> Errors:
        arguments = (
            *_typed(actual),
            *_typed(expected),
            np.uint64(actual.size),
            *np.array([rtol, atol, limit], float),
        )
        self._over("ado_compare", actual.size, self._cleared_totals(), *arguments)
        wrong, unwritten, first, largest, used = struct.unpack("3Q2d", self._totals.download().tobytes())
        return Errors(wrong, unwritten, (2**64 - 1 - first) if wrong else 0, largest, used)

    def checksum(self, array: Array) -> int:
        """It reads up to three bytes past the end."""
        words = -(-array.nbytes // 4)
        self._over("ado_checksum", words, self._cleared_totals(), np.uint64(array.address), np.uint64(words))
        return int(self._totals.download()[0])

    def _cleared_totals(self) -> np.uint64:
        driver.fill(self._totals.address, 0, self._totals.nbytes)
        return np.uint64(self._totals.address)

    def _over(self, kernel: str, count: int, *arguments: Any) -> None:
        self._kernels[kernel]((min(-(-count // _BLOCK), _MOST_BLOCKS),), (_BLOCK,), arguments)


def _typed(array: Array) -> tuple[np.uint64, np.int32]:
    return np.uint64(array.address), _TYPES[array.dtype.name]

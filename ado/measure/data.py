"""A job's data on the host: seeded inputs that differ from call to call, and their conversion."""

import math
import time
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ado.measure.python.calls import call_arguments
from ado.measure.python.inputs import Draws
from ado.measure.usercode import asked_for, bind
from ado.model.dtypes import is_float, numpy_dtype
from ado.model.job import Buffer, Job, Struct, buffers_of
from ado.model.profile import Profile
from ado.model.spec import InitSpec
from ado.system.errors import InputError

Arrays = dict[str, np.ndarray]

# The draws with a part of their own. Every later number is that of an ordinary timed call.
FIRST, VARIED, SECRET = 0, 1, 2
# In the VARIED draw, a row's scale, and its offset as a share of that. No row has an RMS near 1 or a mean
# near 0, and none is larger than usual.
ROW_SCALES, ROW_OFFSETS = (0.2, 0.7), (0.25, 0.75)

_ALIGNMENT = 256  # as cudaMalloc's, and a multiple of any cache line
_FLAT_ROW = 1024  # one offset for all of a long vector would swamp its sum
_MOST_BIASED_TERMS = 1 << 20
_LEAST_SPARE = 1 << 16
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples stay far apart, modulo 1
_SLOW_INIT_S = 1.0


@dataclass(eq=False)
class Draw:
    """The inputs of one call."""

    number: int
    # As the reference sees them: those made on the host, and those that a kernel in Python made anywhere.
    arrays: Arrays
    expected: dict[str, Any] | None = None  # the reference's results, once they are known


class Distribution(NamedTuple):
    """`shift + scale × x`, for x standard normal, in [0, 1), a whole number below `scale`, or the index."""

    kind: Literal["constant", "arange", "normal", "uniform", "integers"]
    shift: float = 0
    scale: float = 1


class Values:
    """Fills buffers as their `init` says."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._kept: Arrays = {}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._kept.values())

    def of(self, name: str, buffer: Buffer, number: int, known: Mapping[str, Any]) -> np.ndarray:
        init = buffer.init or InitSpec()
        # Seeded by name, so that adding an argument leaves the others' values alone.
        seed = [self.seed, name_seed(name)]
        if init.function:
            values = self._called(name, buffer, {**known, "rng": np.random.default_rng([*seed, number])})
        elif init.file:
            values = self._loaded(name, init)
        else:
            values = self._window(name, buffer, number, seed)
        values = np.sort(values, axis=-1) if init.sorted else values
        return _conform(values, buffer, str(init.file or f"the input {name}"))

    def is_fixed(self, name: str, buffer: Buffer) -> bool:
        """Whether the draws change it only through other inputs, if at all."""
        init = buffer.init or InitSpec()
        if init.function:
            return name in self._kept or not asked_for(init.function, ["rng"])
        return bool(init.file) or distribution(buffer).kind in ("constant", "arange")

    def _called(self, name: str, buffer: Buffer, known: Mapping[str, Any]) -> np.ndarray:
        assert buffer.init and buffer.init.function
        if name in self._kept:
            return self._kept[name]
        function, start = buffer.init.function, time.perf_counter()
        values = np.asarray(bind(function, {**known, "shape": buffer.shape})())
        is_fixed = time.perf_counter() - start > _SLOW_INIT_S or not asked_for(function, ["rng"])
        arrays = [key for key, value in known.items() if isinstance(value, np.ndarray | dict)]
        if is_fixed and not asked_for(function, arrays):
            self._kept[name] = values
        return values

    def _loaded(self, name: str, init: InitSpec) -> np.ndarray:
        assert init.file
        if name not in self._kept:
            try:
                self._kept[name] = np.asarray(np.load(init.file, allow_pickle=False))
            except (OSError, ValueError, EOFError) as error:
                raise InputError(f"{init.file} is not a readable .npy file: {error}") from None
        return self._kept[name]

    def _window(self, name: str, buffer: Buffer, number: int, seed: list[int]) -> np.ndarray:
        """A timed call's values are a window on a longer stretch, which costs no more than a copy."""
        count, source = math.prod(buffer.shape), distribution(buffer)
        is_fixed = self.is_fixed(name, buffer) or buffer.role in ("output", "scratch")
        rng = np.random.default_rng([*seed, number])
        if number <= SECRET and not is_fixed:
            return _draw(source, count, buffer.dtype, rng).reshape(buffer.shape)
        spare = 0 if is_fixed else max(_LEAST_SPARE, count // 4)
        if name not in self._kept:
            self._kept[name] = _draw(source, count + spare, buffer.dtype, rng)
        start = int(number * _GOLDEN % 1 * spare)
        return self._kept[name][start : start + count].reshape(buffer.shape)


class Inputs:
    """A problem's inputs, draw by draw."""

    def __init__(self, job: Job, seed: int, elsewhere: Collection[str] = ()) -> None:
        """The inputs named in `elsewhere` are left to a device."""
        self.job, self.seed, self.elsewhere = job, seed, elsewhere
        self.values, self.made = Values(seed), Draws(job, seed)
        self.reference_s = math.inf  # the least that the reference has taken on one of the draws

    def draw(self, number: int) -> Draw:
        job, arrays = self.job, Arrays()
        if job.spec.inputs:
            return Draw(number, self.made.arrays(number, is_timed=number > SECRET))
        for name, buffer in inputs_of(job).items():
            if name not in self.elsewhere:
                arrays[name] = self.values.of(name, buffer, number, call_arguments(job, job.problem, arrays))
                if number == VARIED and has_varied_rows(buffer):
                    rng = np.random.default_rng([self.seed, name_seed(name)])
                    arrays[name] = _vary_rows(arrays[name], share_of_positive_rows(job, name), rng)
        return Draw(number, arrays)

    @property
    def are_fixed(self) -> bool:
        if self.job.spec.found:
            return self.job.spec.found.are_fixed
        return all(self.values.is_fixed(name, buffer) for name, buffer in inputs_of(self.job).items())


class Conversion:
    """From a draw to what a variant's buffers hold before a call."""

    def __init__(self, job: Job, seed: int, elsewhere: Collection[str] = ()) -> None:
        self.job, self.elsewhere = job, elsewhere
        self._time_us = 0.0  # of the last one, where it changed anything
        self._values = Values(seed)

    def initial(self, draw: Draw) -> Arrays:
        """Never to be written to. A buffer that is absent starts as poison."""
        job, start = self.job, time.perf_counter()
        initial = {name: _convert(job, name, draw.arrays) for name in draw.arrays}
        for name, buffer in job.buffers.items():
            if buffer.init and name not in initial and name not in self.elsewhere:
                initial[name] = self._values.of(name, buffer, FIRST, call_arguments(job, job.args, initial))
        if self._prepared or any(initial[name] is not array for name, array in draw.arrays.items()):
            self._time_us = (time.perf_counter() - start) * 1e6
        return initial

    def report(self, profile: Profile, on_device_us: float = 0) -> None:
        profile.metrics.put("convert.time_us", self._time_us + on_device_us or None, "measured")
        for name in self._prepared:
            profile.doubts.append(
                f"Its own `init` computes {name} from the inputs, and that work is not timed."
            )

    @cached_property
    def _prepared(self) -> list[str]:
        """The buffers that only this variant fills from the inputs."""
        job = self.job
        own = {
            n: b.init for n, b in job.buffers.items() if b.init != getattr(job.problem.get(n), "init", None)
        }
        return [
            n
            for n, init in own.items()
            if init and init.function and asked_for(init.function, inputs_of(job))
        ]

    def buffers(self, draw: Draw) -> Arrays:
        """Fresh copies of them all."""
        arrays = {name: aligned_empty(b.shape, numpy_dtype(b.dtype)) for name, b in self.job.buffers.items()}
        fill(self.job, arrays, self.initial(draw))
        return arrays


def fill(job: Job, arrays: Arrays, initial: Arrays) -> None:
    for name, buffer in job.buffers.items():
        if name in initial:
            np.copyto(arrays[name], initial[name])
        else:
            arrays[name].reshape(-1).view(np.uint8).fill(poison_byte(buffer))


def poison_byte(buffer: Buffer) -> int:
    """NaN in every float, or an unlikely integer: an element that is never written cannot pass."""
    return 0xFF if is_float(buffer.dtype) else 0xA5


def read_by_functions(job: Job) -> set[str]:
    """The buffers that a `convert` or `init` function asks for, itself or in a struct."""
    buffers = (*buffers_of(job.problem).values(), *job.buffers.values())
    functions = [f for buffer in buffers for f in (buffer.convert, buffer.init and buffer.init.function) if f]
    functions = [function for function in functions if function != job.spec.inputs]
    names = {name for function in functions for name in asked_for(function, job.args)}
    structs = [arg for name in names if isinstance(arg := job.args[name], Struct)]
    return names | {field for struct in structs for field in struct.fields.values() if isinstance(field, str)}


def name_seed(name: str) -> int:
    return zlib.crc32(name.encode())


def inputs_of(job: Job) -> dict[str, Buffer]:
    return {
        name: buffer for name, buffer in buffers_of(job.problem).items() if buffer.role in ("input", "inout")
    }


def share_of_positive_rows(job: Job, name: str) -> float:
    """In the VARIED draw. The largest input gets a mean along every axis, as far as fp32 can still sum it."""
    inputs = {key: buffer for key, buffer in inputs_of(job).items() if has_varied_rows(buffer)}
    if name != max(inputs, key=lambda key: math.prod(inputs[key].shape), default=None):
        return 0.5
    return 0.5 + 0.5 * min(1, _MOST_BIASED_TERMS / max(job.sum_length, *inputs[name].shape, 1))


def has_varied_rows(buffer: Buffer) -> bool:
    return buffer.init is None and is_float(buffer.dtype) and buffer.role in ("input", "inout")


def row_length(shape: tuple[int, ...]) -> int:
    return shape[-1] if len(shape) > 1 and shape[-1] > 1 else _FLAT_ROW


def distribution(buffer: Buffer) -> Distribution:
    init = buffer.init or InitSpec()
    if init.distribution in ("zeros", "ones"):
        return Distribution("constant", init.distribution == "ones", 0)
    if init.distribution == "arange":
        return Distribution("arange")
    low = float(init.low or 0)
    bounded = init.low is not None or init.high is not None or not is_float(buffer.dtype)
    if init.distribution == "normal" or (init.distribution is None and not bounded):
        # Real values of both signs: small integers would hide rounding.
        return Distribution("normal", float(init.mean), float(init.std))
    if is_float(buffer.dtype):
        return Distribution("uniform", low, float(1 if init.high is None else init.high) - low)
    first = int(init.low or 0)
    end = init.high if init.high is not None else 2 if buffer.dtype == "bool" else first + 100
    return Distribution("integers", first, int(end) - first)


def as_problem(job: Job, name: str, array: np.ndarray) -> np.ndarray:
    """One of the variant's results, back in the kernel's own layout."""
    buffer = job.buffers[name]
    if buffer.restore:
        return np.asarray(bind(buffer.restore, call_arguments(job, job.args, {name: array}))())
    return array.transpose(np.argsort(buffer.axes)) if buffer.axes else array


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    nbytes = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def _convert(job: Job, name: str, inputs: Arrays) -> np.ndarray:
    buffer, array = job.buffers[name], inputs[name]
    if not isinstance(array, np.ndarray):
        return array  # it is on a GPU, and is converted there
    if buffer.convert:
        array = bind(buffer.convert, call_arguments(job, job.problem, inputs))()
    elif buffer.axes:
        array = array.transpose(buffer.axes)
    return _conform(array, buffer, f"the conversion of {name}")


def _conform(array: Any, buffer: Buffer, what: str) -> np.ndarray:
    if np.shape(array) != buffer.shape:
        raise InputError(f"{what} has the shape {np.shape(array)}, but the config says {buffer.shape}")
    return np.asarray(array, numpy_dtype(buffer.dtype), order="C")


def _draw(source: Distribution, count: int, dtype: str, rng: np.random.Generator) -> np.ndarray:
    kind, shift, scale = source
    if kind == "constant":
        return np.full(count, shift, numpy_dtype(dtype))
    if kind == "integers":
        return rng.integers(int(shift), int(shift + scale), count, numpy_dtype(dtype))
    if kind == "arange":
        return np.arange(count).astype(numpy_dtype(dtype))
    wide: Any = np.float64 if dtype == "float64" else np.float32
    values = rng.standard_normal(count, wide) if kind == "normal" else rng.random(count, wide)
    if (scale, shift) != (1, 0):
        values *= scale
        values += shift
    return values.astype(numpy_dtype(dtype), copy=False)


def _vary_rows(values: np.ndarray, positive: float, rng: np.random.Generator) -> np.ndarray:
    length = row_length(values.shape)
    rows = -(-values.size // length)
    varied = np.zeros((rows, length), np.float64 if values.dtype == np.float64 else np.float32)
    varied.reshape(-1)[: values.size] = values.reshape(-1)
    varied += np.where(rng.random((rows, 1)) < positive, 1, -1) * rng.uniform(*ROW_OFFSETS, (rows, 1))
    varied *= rng.uniform(*ROW_SCALES, (rows, 1))
    return varied.reshape(-1)[: values.size].reshape(values.shape).astype(values.dtype, copy=False)

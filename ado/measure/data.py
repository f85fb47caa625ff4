"""A job's host data: seeded inputs, their conversion for the variant, and poisoned outputs."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ado.measure.usercode import bind
from ado.model.dtypes import is_float, numpy_dtype
from ado.model.job import Argument, Buffer, Job, Scalar, Struct, buffers_of
from ado.model.spec import InitSpec
from ado.system.errors import InputError, VariantError

Arrays = dict[str, np.ndarray]

_ALIGNMENT = 256  # as cudaMalloc's, and a multiple of any cache line
_POISON_BYTE = 0xA5


@dataclass
class HostData:
    inputs: Arrays  # as the reference sees them
    initial: Arrays  # each of the variant's buffers as it must be before a call; never written to
    convert_us: float | None


def make_data(job: Job, seed: int) -> HostData:
    inputs: Arrays = {}
    for name, buffer in buffers_of(job.problem).items():
        if buffer.role in ("input", "inout"):
            inputs[name] = _generate(name, buffer, seed, call_arguments(job, job.problem, inputs))
    start = time.perf_counter()
    initial = {name: _convert(job, name, inputs) for name in inputs}
    converted = any(initial[name] is not inputs[name] for name in inputs)
    convert_us = (time.perf_counter() - start) * 1e6 if converted else None
    for name, buffer in job.buffers.items():
        if name not in initial:
            known = call_arguments(job, job.args, initial)
            initial[name] = _generate(name, buffer, seed, known) if buffer.init else _poisoned(buffer)
    return HostData(inputs, initial, convert_us)


def call_arguments(job: Job, args: Mapping[str, Argument], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """All that a Python function may ask for by name. A struct arrives as a dict."""
    values: dict[str, Any] = {**job.size, **job.params, **arrays}
    for name, arg in args.items():
        if isinstance(arg, Scalar):
            values[name] = _scalar(arg)
        elif isinstance(arg, Struct):
            members = arg.fields.items()
            values[name] = {key: arrays.get(m) if isinstance(m, str) else _scalar(m) for key, m in members}
    return values


def as_problem(job: Job, name: str, array: np.ndarray) -> np.ndarray:
    """One of the variant's results, back in the kernel's own layout."""
    buffer = job.buffers[name]
    if buffer.restore:
        return np.asarray(bind(buffer.restore, call_arguments(job, job.args, {name: array}))())
    return array.transpose(np.argsort(buffer.axes)) if buffer.axes else array


def named_results(job: Job, returned: Any, who: str) -> dict[str, Any]:
    """What a function returned, by output: one array, a tuple in the config's order, or a dict."""
    names = [name for name, buffer in job.buffers.items() if buffer.is_result]
    if isinstance(returned, tuple) and len(returned) == len(names):
        return dict(zip(names, returned, strict=True))
    if isinstance(returned, Mapping) and returned.keys() == set(names):
        return dict(returned)
    if len(names) == 1 and returned is not None and not isinstance(returned, Mapping | tuple):
        return {names[0]: returned}
    wanted = f"the output {names[0]}" if len(names) == 1 else f"a dict with the keys {', '.join(names)}"
    raise VariantError(f"{who} must return {wanted}")


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    nbytes = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def _scalar(scalar: Scalar) -> Any:
    # A Python float would make numba compute a float32 kernel in float64.
    return np.float32(scalar.value) if scalar.dtype == "float32" else scalar.value


def _poisoned(buffer: Buffer) -> np.ndarray:
    """NaN, or an unlikely integer: an element that is never written cannot pass for a result."""
    array = np.empty(buffer.shape, numpy_dtype(buffer.dtype))
    if is_float(buffer.dtype):
        array.fill(np.nan)
    else:
        array.reshape(-1).view(np.uint8).fill(_POISON_BYTE)
    return array


def _convert(job: Job, name: str, inputs: Arrays) -> np.ndarray:
    buffer, array = job.buffers[name], inputs[name]
    if buffer.convert:
        array = bind(buffer.convert, call_arguments(job, job.problem, inputs))()
    elif buffer.axes:
        array = array.transpose(buffer.axes)
    return _conform(array, buffer, f"the conversion of {name}")


def _conform(array: Any, buffer: Buffer, what: str) -> np.ndarray:
    if np.shape(array) != buffer.shape:
        raise InputError(f"{what} has the shape {np.shape(array)}, but the config says {buffer.shape}")
    return np.asarray(array, numpy_dtype(buffer.dtype), order="C")


def _generate(name: str, buffer: Buffer, seed: int, known: Mapping[str, Any]) -> np.ndarray:
    init = buffer.init or InitSpec()
    # Seeded by name, so that adding an argument leaves the others' values alone.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if init.file:
        try:
            values = np.load(init.file, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{init.file} is not a readable .npy file: {error}") from None
    elif init.function:
        values = bind(init.function, {**known, "rng": rng, "shape": buffer.shape})()
    else:
        values = _draw(init, buffer, rng)
    if init.sorted:
        values = np.sort(values, axis=-1)
    return _conform(values, buffer, str(init.file or f"the input {name}"))


def _draw(init: InitSpec, buffer: Buffer, rng: np.random.Generator) -> np.ndarray:
    shape, dtype = buffer.shape, numpy_dtype(buffer.dtype)
    if init.distribution in ("zeros", "ones"):
        return np.full(shape, init.distribution == "ones", dtype)
    if init.distribution == "arange":
        return np.arange(np.prod(shape)).reshape(shape)
    low = float(init.low or 0)
    wide: Any = np.float64 if buffer.dtype == "float64" else np.float32
    bounded = init.low is not None or init.high is not None or not is_float(buffer.dtype)
    if init.distribution == "normal" or (init.distribution is None and not bounded):
        # Real values of both signs: small integers would hide rounding.
        values, scale, shift = rng.standard_normal(shape, wide), float(init.std), float(init.mean)
    elif is_float(buffer.dtype):
        values, scale, shift = (
            rng.random(shape, wide),
            float(1 if init.high is None else init.high) - low,
            low,
        )
    else:
        high = init.high if init.high is not None else 2 if buffer.dtype == "bool" else low + 100
        return rng.integers(int(low), int(high), shape, dtype)
    if (scale, shift) != (1, 0):
        values *= scale
        values += shift
    return values

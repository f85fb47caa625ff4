"""A config's tensor map in the terms of cuTensorMapEncodeTiled, and held to that call's rules."""

import math
from collections.abc import Iterator

from ado.emulator.tensor_map import MAX_RANK
from ado.emulator.tensor_map import TensorMap as Tiling
from ado.model.dtypes import is_float, numpy_dtype
from ado.model.job import Buffer, TensorMap
from ado.system.errors import InputError, VariantError

# The driver lacks the other types, whose bits move just as well as unsigned integers.
_ELEMENTS = {
    "float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16", "int64": "s64", "int32": "s32",
}  # fmt: skip
_SWIZZLES = (0, 32, 64, 128)
_MAX_SIDE = 256
_CHUNK = 16  # bytes


def tiling(tensor_map: TensorMap, address: int) -> Tiling:
    """The driver counts axes from the innermost."""
    shape, itemsize = tensor_map.shape[::-1], numpy_dtype(tensor_map.dtype).itemsize
    return Tiling(
        address,
        _ELEMENTS.get(tensor_map.dtype, f"u{8 * itemsize}"),
        shape,
        tuple(itemsize * math.prod(shape[:axis]) for axis in range(1, len(shape))),
        tensor_map.box[::-1],
        tensor_map.swizzle,
        tensor_map.nan_fill,
    )


def check_tensor_map(name: str, tensor_map: TensorMap, buffer: Buffer) -> None:
    """The driver would only say that some value is invalid."""
    shape, box, what = list(tensor_map.shape), list(tensor_map.box), f"the tensor map {name}"
    nbytes = math.prod(shape) * numpy_dtype(tensor_map.dtype).itemsize
    if nbytes != buffer.nbytes:
        raise InputError(f"{what} views {nbytes:,} bytes, and {tensor_map.buffer} has {buffer.nbytes:,}")
    if len(box) != len(shape):
        raise InputError(f"{what} needs a box with a side for each axis of {shape}, not {box}")
    if problem := next(_broken_rules(tensor_map), None):
        raise VariantError(f"cannot make {what}: {problem}")


def _broken_rules(tensor_map: TensorMap) -> Iterator[str]:
    shape, box, swizzle, dtype = tensor_map.shape, tensor_map.box, tensor_map.swizzle, tensor_map.dtype
    if not 1 <= len(shape) <= MAX_RANK:
        yield f"its rank must be 1 to {MAX_RANK}, not {len(shape)}; `shape` can give the buffer other axes"
    if max(shape) > 2**32:
        yield f"an axis may have at most 2^32 elements, not {max(shape):,}"
    for stride in tiling(tensor_map, 0).strides:
        if stride % _CHUNK:
            row = f"a row of {shape[-1]} {dtype} has {stride}"
            yield f"each stride must be a multiple of {_CHUNK} bytes, and {row}"
        if stride >= 2**40:
            yield f"each stride must be under 2^40 bytes, not {stride:,}"
    if not 1 <= min(box) <= max(box) <= _MAX_SIDE:
        yield f"each side of the box must be 1 to {_MAX_SIDE} elements, and it is {list(box)}"
    inner = box[-1] * numpy_dtype(dtype).itemsize
    given = f"{box[-1]} {dtype} are {inner}"
    if inner % _CHUNK:
        yield f"the box's inner side must be a multiple of {_CHUNK} bytes, and {given}"
    if swizzle not in _SWIZZLES:
        yield f"the swizzle must be 32, 64 or 128 bytes, not {swizzle}"
    if 0 < swizzle < inner:
        yield f"the box's inner side must fit in the swizzle's span of {swizzle} bytes, and {given}"
    if tensor_map.nan_fill and not (is_float(dtype) and dtype in _ELEMENTS):
        yield f"`fill: nan` needs floats of 16 bits or more, not {dtype}"

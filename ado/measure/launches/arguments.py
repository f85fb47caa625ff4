"""A launch's arguments, checked against the kernel's parameters and the driver's rules, and packed."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ado.emulator.tensor_map import CHUNK, MAP_BYTES, MAX_RANK, SWIZZLES
from ado.emulator.tensor_map import TensorMap as Tiling
from ado.model.dtypes import is_float, numpy_dtype
from ado.model.job import Buffer, Job, Launch, Scalar, Struct, TensorMap
from ado.system.errors import InputError, VariantError
from ado.toolchain.entries import TENSOR_MAP, element_of
from ado.toolchain.program import Kernel, Parameter, Program, TritonLaunch

# A `str` is a pointer to the buffer of that name.
Passed = str | Scalar | Struct | TensorMap

# The driver lacks the other types, whose bits move just as well as unsigned integers.
_ELEMENTS = {
    "float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16", "int64": "s64", "int32": "s32",
}  # fmt: skip
_MAX_SIDE = 256


def passed_values(job: Job, launch: Launch) -> list[Passed]:
    values: list[Passed] = []
    for arg in launch.args:
        value = job.args[arg] if isinstance(arg, str) else arg
        values.append(arg if isinstance(value, Buffer) else value)
    return values


def choose_kernel(job: Job, launch: Launch, candidates: Sequence[Kernel]) -> Kernel:
    """The one kernel of the entry's name that takes the launch's arguments."""
    problems = [_mismatch(job, launch, kernel) for kernel in candidates]
    fitting = [kernel for kernel, problem in zip(candidates, problems, strict=True) if problem is None]
    if len(fitting) > 1:
        fitting = [kernel for kernel in fitting if _is_exact(job, launch, kernel)] or fitting
    if len(fitting) == 1:
        return fitting[0]
    where = f"{launch.entry} in {launch.source.name}"
    if fitting:
        choices = " or ".join(f'"{kernel.signature}"' for kernel in fitting)
        raise InputError(f"{where} is ambiguous; as its entry, write {choices}")
    explained = [
        f"{kernel.signature}: {problem}" for kernel, problem in zip(candidates, problems, strict=True)
    ]
    raise InputError(f"the args of {job.variant} do not fit {where}: {'; '.join(explained)}")


def _mismatch(job: Job, launch: Launch, kernel: Kernel) -> str | None:
    if len(launch.args) != len(kernel.parameters):
        return f"it takes {len(kernel.parameters)} arguments, and the config passes {len(launch.args)}"
    pairs = zip(launch.args, passed_values(job, launch), kernel.parameters, strict=True)
    for number, (written, value, parameter) in enumerate(pairs, 1):
        if isinstance(value, str):
            buffer = job.buffers[value]
            fits, given = _takes_buffer(parameter, buffer), f"a buffer of {buffer.dtype}"
        elif isinstance(value, Struct):
            size = size_of(value, parameter.align)
            fits, given = (parameter.kind, parameter.size) == ("struct", size), f"a struct of {size} bytes"
        elif isinstance(value, TensorMap):
            fits = (parameter.kind, parameter.size) == ("struct", MAP_BYTES)
            given = "a tensor map, which needs a `const __grid_constant__ CUtensorMap`"
        else:
            fits, given = _takes_scalar(parameter, value), f"a scalar of {value.dtype}"
        if not fits:
            name = written if isinstance(written, str) else written.value
            return f"parameter {number} is {_describe(parameter)}, but {name} is {given}"
    return None


def _takes_buffer(parameter: Parameter, buffer: Buffer) -> bool:
    if parameter.kind != "pointer":
        return parameter.size == 8 and parameter.kind in (None, "struct")
    pointee = _pointee(parameter)
    itemsize = numpy_dtype(buffer.dtype).itemsize
    is_narrow_float = is_float(buffer.dtype) and itemsize < 4
    wanted = _dtype(pointee, float_vectors=True)
    is_workspace = buffer.role == "scratch" and buffer.dtype in ("uint8", "int8")
    if wanted is None or wanted == buffer.dtype or is_workspace:
        return True
    if is_float(wanted):
        # float4 is also how people move 16 bytes of halves.
        return pointee == "float4" and is_narrow_float
    width = numpy_dtype(wanted).itemsize
    if is_float(buffer.dtype):
        # Bytes stand for anything, and integers for the bits of narrow floats.
        return width == 1 or (is_narrow_float and (width == itemsize or wanted.startswith("u")))
    return width in (1, itemsize) or (itemsize == 1 and wanted.startswith("u"))


def _takes_scalar(parameter: Parameter, scalar: Scalar) -> bool:
    if parameter.size != numpy_dtype(scalar.dtype).itemsize:
        return False
    if parameter.kind == "pointer":
        return not is_float(scalar.dtype) and scalar.value == 0
    if parameter.kind == "struct":
        return _dtype(parameter.type) in (None, scalar.dtype)
    return parameter.kind is None or is_float(scalar.dtype) == (parameter.kind == "float")


def _is_exact(job: Job, launch: Launch, kernel: Kernel) -> bool:
    """As in C++, an overload of the very types wins over those that would merely do."""
    for value, parameter in zip(passed_values(job, launch), kernel.parameters, strict=True):
        if isinstance(value, str) and _dtype(_pointee(parameter)) != job.buffers[value].dtype:
            return False
        if isinstance(value, Scalar) and _dtype(parameter.type) != value.dtype:
            return False
    return True


def _dtype(name: str | None, float_vectors: bool = False) -> str | None:
    """Of a built-in scalar type. A vector of integers has none, since people move any bytes in those."""
    dtype, lanes = element_of(name.split()) if name else (None, 1)
    if dtype is None or dtype == TENSOR_MAP:
        return None
    return dtype if lanes == 1 or (float_vectors and is_float(dtype)) else None


def _pointee(parameter: Parameter) -> str:
    return re.sub(r"\s*\b(const|volatile|restrict)\b", "", parameter.type or "").removesuffix("*").strip()


def _describe(parameter: Parameter) -> str:
    if parameter.type is None:
        return f"{'a ' + parameter.kind + ' of ' if parameter.kind else ''}{parameter.size} bytes"
    if dtype := _dtype(parameter.type):
        return f"{parameter.type} ({dtype})"
    return parameter.type + (f" ({parameter.size} bytes)" if parameter.kind != "pointer" else "")


def numba_signature(job: Job, launch: Launch) -> tuple[tuple[str, int | None], ...]:
    """Each argument's dtype, and its rank if it is an array."""
    signature: list[tuple[str, int | None]] = []
    for value in passed_values(job, launch):
        if isinstance(value, Struct | TensorMap):
            raise InputError(f"{launch.entry} is a numba kernel, which cannot take a struct or a tensor map")
        if isinstance(value, str):
            signature.append((job.buffers[value].dtype, len(job.buffers[value].shape)))
        else:
            signature.append((value.dtype, None))
    return tuple(signature)


def triton_launch(job: Job, launch: Launch) -> TritonLaunch:
    if launch.cluster:
        raise InputError(f"{launch.entry} is a Triton kernel, which cannot take a `cluster`")
    args = []
    for value in passed_values(job, launch):
        if isinstance(value, Struct | TensorMap):
            raise InputError(f"{launch.entry} is a Triton kernel, which cannot take a struct or a tensor map")
        if isinstance(value, str):
            args.append((job.buffers[value].dtype, "pointer"))
        elif "int" in value.dtype and (value.value == 1 or value.value % 16 == 0):
            args.append((value.dtype, "one" if value.value == 1 else "aligned"))
        else:
            args.append((value.dtype, "other"))
    return TritonLaunch(math.prod(launch.block), tuple(args))


def triton_values(job: Job, launch: Launch, program: Program) -> list[Passed]:
    """Triton adds pointers to scratch memory, which stay null since the kernel has none."""
    values: list[Passed] = []
    for index, value in enumerate(passed_values(job, launch)):
        if index in program.annotated and isinstance(value, Scalar):
            what = f"argument {index + 1} of {launch.entry}"
            values.append(_converted(value, program.annotated[index], what))
        elif index not in program.omitted:
            values.append(value)
    hidden = len(program.kernels[launch.entry][0].parameters) - len(values)
    return [*values, *[Scalar(dtype="uint64", value=0)] * hidden]


def _converted(scalar: Scalar, dtype: str, what: str) -> Scalar:
    if not is_float(dtype):
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if is_float(scalar.dtype) or not low <= scalar.value <= high:
            raise InputError(f"{what} is annotated as {dtype}, so it cannot take {scalar.value}")
    return Scalar(dtype=dtype, value=scalar.value)


def numba_values(job: Job, launch: Launch) -> list[Passed]:
    values: list[Passed] = []
    for value in passed_values(job, launch):
        values += _spread(value, job.buffers[value]) if isinstance(value, str) else [value]
    return values


def _spread(name: str, buffer: Buffer) -> list[Passed]:
    """Two owners that device code never looks at, the length, the item size, the data, shape and strides."""
    shape, itemsize = buffer.shape, numpy_dtype(buffer.dtype).itemsize
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    head = [Scalar(dtype="int64", value=number) for number in (0, 0, math.prod(shape), itemsize)]
    return [*head, name, *(Scalar(dtype="int64", value=number) for number in (*shape, *strides))]


def pack(value: str | Scalar | Struct, addresses: Mapping[str, int], align: int = 1) -> bytes:
    """`align` is that of a struct which asks for more than its members do."""
    if isinstance(value, str):
        return np.uint64(addresses[value]).tobytes()
    if isinstance(value, Scalar):
        return np.array(value.value, numpy_dtype(value.dtype)).tobytes()
    packed = b""
    for member in value.fields.values():
        raw = pack(member, addresses)
        packed = _padded(packed, len(raw)) + raw
        align = max(align, len(raw))
    return _padded(packed, align)


def pointers(value: Passed) -> list[str]:
    if isinstance(value, TensorMap):
        return [value.buffer]
    members = value.fields.values() if isinstance(value, Struct) else [value]
    return [member for member in members if isinstance(member, str)]


def size_of(value: Struct, align: int = 1) -> int:
    return len(pack(value, dict.fromkeys(pointers(value), 0), align))


def _padded(raw: bytes, multiple: int) -> bytes:
    return raw + bytes(-len(raw) % multiple)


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
        if stride % CHUNK:
            row = f"a row of {shape[-1]} {dtype} has {stride}"
            yield f"each stride must be a multiple of {CHUNK} bytes, and {row}"
        if stride >= 2**40:
            yield f"each stride must be under 2^40 bytes, not {stride:,}"
    if not 1 <= min(box) <= max(box) <= _MAX_SIDE:
        yield f"each side of the box must be 1 to {_MAX_SIDE} elements, and it is {list(box)}"
    inner = box[-1] * numpy_dtype(dtype).itemsize
    given = f"{box[-1]} {dtype} are {inner}"
    if inner % CHUNK:
        yield f"the box's inner side must be a multiple of {CHUNK} bytes, and {given}"
    if swizzle not in SWIZZLES:
        yield f"the swizzle must be 32, 64 or 128 bytes, not {swizzle}"
    if 0 < swizzle < inner:
        yield f"the box's inner side must fit in the swizzle's span of {swizzle} bytes, and {given}"
    if tensor_map.nan_fill and not (is_float(dtype) and dtype in _ELEMENTS):
        yield f"`fill: nan` needs floats of 16 bits or more, not {dtype}"

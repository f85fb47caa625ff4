"""Draft a config from the parameters of CUDA kernels. Those that take the same ones become its variants."""

import json
import keyword
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ado.config.host_code import HostLaunch, read_launch
from ado.model.dtypes import is_float, numpy_dtype
from ado.system.errors import InputError
from ado.toolchain.entries import TENSOR_MAP, UNBOUNDED, Declaration, Usage, Variable, constants

GUESS = " # a guess"
UNKNOWN = '"???"'  # Hydra's mark for a value that must be given

_FROM_HOST = " # as the source launches it"
_YAML_WORDS = ("yes", "no", "on", "off", "null")
_SIZE_NAME = re.compile(r"^[mnk]$|width|height|depth|rows|cols|size|len|count|num|dim|batch", re.IGNORECASE)
# Every size gets the same value, so that mistaking one for another reads nothing out of bounds.
_EXTENT_BY_RANK = {1: 1 << 20, 2: 512, 3: 128}
_LEAST_EXTENT = 32
_MOST_AXES = 4
_HEAD = """\
# Drafted from the kernels' source. Check the shapes, the grids and each line that says it is a guess.
# Kernels with the same parameters became variants: remove any that computes something else.
"""
_TO_ADD = """\
# With no reference, the first variant's output stands in for one.
# reference: ../reference.py:reference
# flops: the arithmetic that the problem needs, for the roofline
"""
_BLOCK_WORD = re.compile("BLOCK|THREADS", re.IGNORECASE)


def config_name(name: str) -> str:
    """A C name that neither YAML nor an expression takes for something else."""
    return f"{name}_" if keyword.iskeyword(name) or name.lower() in _YAML_WORDS else name


class Arguments:
    def __init__(self, kernels: Sequence[Declaration], text: str = "", macros: Collection[str] = ()) -> None:
        """Named as the first kernel names them. Raises `InputError` if no config can describe that."""
        self.kernel = kernel = kernels[0]
        for variable in kernel.parameters:
            _require_supported(variable)
        integers = [variable.name for variable in kernel.parameters if _is_integer(variable)]
        self.usage = usage = Usage(kernel.body, integers)
        pointers = [variable for variable in kernel.parameters if variable.pointers]
        self.maps = [variable.name for variable in kernel.parameters if _is_tensor_map(variable)]
        self.shapes = {variable.name: usage.shape(variable.name) for variable in pointers}
        extents = [*usage.bounds.values(), *filter(None, self.shapes.values())]
        used = {name for extent in extents for name in extent}
        named = [name for name in integers if name in used or _SIZE_NAME.search(name)] or integers
        taken = {variable.name for variable in kernel.parameters}
        self.sizes = named or [next(name for name in ("n", "count", "n_") if name not in taken)]
        axes = sum(usage.uses(f"blockIdx.{letter}") for letter in "xyz")
        # A buffer of unknown shape gets every size, so that it is large enough.
        unknown = 1 if all(self.shapes.values()) else min(len(self.sizes), _MOST_AXES)
        copies = re.findall(r"bulk\.tensor\.([1-5])d|bulk_tensor_([1-5])d", kernel.body)
        self.map_rank = int("".join(copies[0])) if copies else 2
        self.rank = max(axes, unknown, *map(len, extents), self.map_rank if self.maps else 1)
        self.launches = [read_launch(text, own, self.sizes_of(own), macros) for own in kernels]
        self.values: dict[str, str] = {}
        self.allocated: set[str] = set()  # buffers whose shape is that of the host's allocation
        for own, launch in zip(kernels, self.launches, strict=True):
            self._learn(own, launch)
        self.lines = [line for variable in kernel.parameters for line in self._describe(variable)]
        if not any("output: true" in line or "inout: true" in line for line in self.lines):
            raise InputError("it writes through none of its pointers, so nothing could be checked")

    def sizes_of(self, kernel: Declaration) -> dict[str, str]:
        """Variants may name their parameters differently, and the config goes by the first one's names."""
        pairs = zip(kernel.parameters, self.kernel.parameters, strict=True)
        return {own.name: config_name(first.name) for own, first in pairs if first.name in self.sizes}

    @property
    def size_line(self) -> str:
        extent = _EXTENT_BY_RANK.get(self.rank, _LEAST_EXTENT)
        listed = ", ".join(f"{config_name(name)}: {self.values.get(name, extent)}" for name in self.sizes)
        return f"size: {{{listed}}}" + (_FROM_HOST if self.values.keys() >= {*self.sizes} else GUESS)

    def _learn(self, kernel: Declaration, launch: HostLaunch) -> None:
        """What any variant's indexing or launch shows holds for all of them."""
        names = {
            own.name: first.name for own, first in zip(kernel.parameters, self.kernel.parameters, strict=True)
        }
        usage = Usage(kernel.body, self.sizes_of(kernel))
        for own, first in zip(kernel.parameters, self.kernel.parameters, strict=True):
            value = launch.values.get(own.name, "")
            is_size = value.isidentifier() or (value.isdigit() and int(value) > 0)
            if value and not own.pointers and (is_size or first.name not in self.sizes):
                self.values.setdefault(first.name, value)
            if own.pointers and not _is_known(self.shapes[first.name]):
                indexed = [names.get(extent, extent) for extent in usage.shape(own.name) or ()]
                found = indexed if _is_known(indexed) else _allocated(own, launch.factors.get(own.name))
                self.shapes[first.name] = found or self.shapes[first.name]
                self.allocated |= {first.name} if found and found is not indexed else set()

    def _describe(self, variable: Variable) -> Iterator[str]:
        name = config_name(variable.name)
        if variable.pointers:
            role = "input" if variable.is_const else self.usage.role(variable.name)
            yield self._buffer(name, variable, role, self.shapes[variable.name])
        elif variable.name in self.maps:
            yield from self._tensor_map(name, variable.name)
        elif members := _fields(variable):
            for member in members:
                if member.pointers:
                    role = "input" if member.is_const else "inout"
                    yield self._buffer(f"{name}_{member.name}", member, role, None)
            yield f"{name}:"
            yield "  fields:"
            for member in members:
                value = self.sizes[0] if _is_integer(member) else "1"
                scalar = f"dtype: {member.dtype}, value: {config_name(value)}"
                entry = f"pointer: {name}_{member.name}" if member.pointers else scalar
                yield f"    {config_name(member.name)}: {{{entry}}}{'' if member.pointers else GUESS}"
        elif variable.name in self.sizes:
            yield f"{name}: {{dtype: {variable.dtype}, value: {name}}}"
        elif variable.name in self.values:
            yield f"{name}: {{dtype: {variable.dtype}, value: {self.values[variable.name]}}}"
        else:
            value = "1.5" if is_float(variable.dtype or "") else "1"
            yield f"{name}: {{dtype: {variable.dtype}, value: {value}}}{GUESS}"

    def _tensor_map(self, name: str, parameter: str) -> Iterator[str]:
        """With a buffer of its own, since a signature does not say what a map describes."""
        # A kernel that has no pointer to write through must write through a map: most likely its last.
        has_output = any(v.pointers and not v.is_const for v in self.kernel.parameters)
        role = ", output: true, init: zeros" if parameter == self.maps[-1] and not has_output else ""
        shape = [config_name(self.sizes[min(axis, len(self.sizes) - 1)]) for axis in range(self.map_rank)]
        box = [1] * (self.map_rank - 2) + [_LEAST_EXTENT] * min(self.map_rank, 2)
        yield f"{parameter}_data: {{dtype: float32, shape: [{', '.join(shape)}]{role}}}{GUESS}"
        yield f"{name}: {{tensor_map: {parameter}_data, box: {box}}}{GUESS}, and so is the swizzle"

    def _buffer(self, name: str, variable: Variable, role: str, shape: list[str] | None) -> str:
        dtype, lanes = _elements(variable)
        is_known = _is_known(shape)
        # Where just one size is left for an axis, it is a fair guess. With more, any choice is made up.
        left = [size for size in self.sizes if size not in (shape or ())] or self.sizes
        extents = [extent if extent != UNBOUNDED else left[0] for extent in shape or [UNBOUNDED] * self.rank]
        written = [_quoted(config_name(extent)) for extent in extents] + [str(lanes)] * (lanes > 1)
        can_say = is_known or len(left) == 1
        keys = [
            f"dtype: {dtype or 'float32'}",
            f"shape: [{', '.join(written)}]" if can_say else f"shape: {UNKNOWN}",
        ]
        if role != "input":
            keys.append(f"{role}: true")
        if role == "output" and (not is_known or variable.name in self.allocated):
            keys.append("init: zeros")  # such a shape may hold more than the kernel writes
        rows = f", in rows of {shape[-1]}" if shape else ""
        remark = "" if is_known else "; the shape is a guess" if can_say else f"; fill in its shape{rows}"
        remark += "" if dtype else f"; the dtype of a {variable.spelled} is a guess"
        return f"{name}: {{{', '.join(keys)}}}" + remark.replace(";", " #", 1)


def _is_known(shape: list[str] | None) -> bool:
    return bool(shape and UNBOUNDED not in shape)


def _allocated(pointer: Variable, factors: list[str] | None) -> list[str] | None:
    """The shape of an allocation of these bytes."""
    dtype, lanes = _elements(pointer)
    if not (dtype and factors):
        return None
    constant = math.prod(int(factor) for factor in factors if factor.isdigit())
    count, rest = divmod(constant, numpy_dtype(dtype).itemsize * lanes)
    extents = [factor for factor in factors if not factor.isdigit()]
    return None if rest or not count else extents + [str(count)] * (count > 1 or not extents)


def _is_integer(variable: Variable) -> bool:
    return "int" in (variable.dtype or "") and not variable.pointers and variable.lanes == 1


def _is_tensor_map(variable: Variable) -> bool:
    return variable.dtype == TENSOR_MAP and not variable.pointers


def _elements(variable: Variable) -> tuple[str | None, int]:
    """A struct of one dtype is as good as a vector of it."""
    dtypes = {None if member.pointers else member.dtype for member in variable.members}
    if len(dtypes) == 1:
        return dtypes.pop(), sum(member.lanes for member in variable.members)
    return variable.dtype, variable.lanes


def _fields(variable: Variable) -> tuple[Variable, ...]:
    """Of a struct or a vector that is passed by value."""
    if variable.lanes > 1:
        return tuple(
            Variable(letter, variable.spelled, variable.dtype) for letter in "xyzw"[: variable.lanes]
        )
    return variable.members


def _require_supported(variable: Variable) -> None:
    members = _fields(variable) if not variable.pointers else ()
    if variable.pointers > 1 or any(member.pointers > 1 for member in members):
        raise InputError(f"{variable.name} is a pointer to pointers, which a config cannot fill")
    if any(part.dtype == TENSOR_MAP for part in (*variable.members, variable)) and not _is_tensor_map(
        variable
    ):
        raise InputError(
            f"{variable.name} holds a tensor map, which a config passes only as a parameter of its own: "
            "`const __grid_constant__ CUtensorMap`"
        )
    plain = all(part.pointers or (part.dtype and part.lanes == 1) for part in members or [variable])
    if not plain:
        raise InputError(f"{variable.name} has the type {variable.spelled}, whose layout is unknown")


def guess_value(name: str, kernels: Sequence[Declaration]) -> int:
    """For a macro that the source leaves to its build."""
    is_flat = not any("threadIdx.y" in kernel.body for kernel in kernels)
    return 256 if is_flat and _BLOCK_WORD.search(name) else 16


def entry_of(kernel: Declaration, given: Mapping[str, str]) -> tuple[str, dict[str, int]]:
    """With a param for each number of a template. A macro of the number's own name would break its header."""
    params, written = {}, []
    for name, kind in kernel.template.items():
        value = given.get(name, "")
        if kind == "int":
            written.append(f"{name}_VALUE")
            params[written[-1]] = int(value) if value.isdigit() else guess_value(name, [kernel])
        else:
            written.append("float" if kind == "type" else "false" if value in ("False", "0") else "true")
    return kernel.scope + kernel.name + (f"<{', '.join(written)}>" if written else ""), params


def draft_config(kernels: Sequence[Declaration], source: str, text: str, macros: Mapping[str, int]) -> str:
    """`source` is the path as the config gives it, and `macros` are those that its `text` leaves open."""
    arguments = Arguments(kernels, text, macros)
    lines = [arguments.size_line]
    if macros:
        lines.append(f"params: {_flow(macros)} # macros of the source; check their values")
    lines += ["args:", *(f"  {line}" for line in arguments.lines), _TO_ADD, "variants:"]
    for kernel, host in zip(kernels, arguments.launches, strict=True):
        lines += (f"  {line}" for line in _variant(kernel, host, arguments, source, text, macros))
    return _HEAD + "\n".join(lines) + "\n"


def _variant(
    kernel: Declaration,
    host: HostLaunch,
    arguments: Arguments,
    source: str,
    text: str,
    macros: Mapping[str, int],
) -> Iterator[str]:
    sizes = arguments.sizes_of(kernel)
    entry, params = entry_of(kernel, host.template)
    known = {name: str(value) for name, value in constants(text).items()} | {name: name for name in macros}
    known |= {name.removesuffix("_VALUE"): name for name in params}
    free = next(name for name in ("BLOCK", "THREADS", "THREADS_") if not re.search(rf"\b{name}\b", text))
    grid, block = _launch(Usage(kernel.body, sizes), sizes, arguments, known, free, host.block)
    grid = _trimmed(host.grid or grid)
    if free in block:
        params[free] = {1: 256, 2: 16, 3: 8}[len(block)]
    yield f"{config_name(kernel.name)}:"
    if params:
        yield f"  params: {_flow(params)}"
    if arguments.maps:
        yield f"  min_arch: {'sm_90a' if re.search('wgmma|setmaxnreg', text) else 'sm_90'}"
    yield "  cuda:"
    yield f"    - source: {_quoted(source)}"
    yield f"      entry: {_quoted(entry)}"
    yield f"      grid: [{', '.join(map(_quoted, grid))}]{_FROM_HOST if host.grid else GUESS}"
    yield f"      block: [{', '.join(map(_quoted, block))}]{_FROM_HOST if host.block else GUESS}"
    if host.shared_bytes not in (None, "0"):
        yield f"      shared_bytes: {host.shared_bytes}"
    elif re.search(r"\bextern\s+__shared__", kernel.body):
        yield f"      shared_bytes: {' * '.join(['8', *block])}{GUESS}"
    yield f"      args: [{', '.join(config_name(variable.name) for variable in arguments.kernel.parameters)}]"


def _launch(
    usage: Usage,
    sizes: Mapping[str, str],
    arguments: Arguments,
    known: Mapping[str, str],
    free: str,
    given: list[str] | None,
) -> tuple[list[str], list[str]]:
    """`known` gives the source's numbers as expressions, and `free` is a param for a side not `given`."""
    grid, block = [], []
    for index, letter in enumerate("xyz"):
        extent, step = usage.axis(letter)
        spare = config_name(arguments.sizes[min(index, len(arguments.sizes) - 1)])
        covered = " * ".join(sizes[name] for name in extent) if extent else spare
        fixed, stride = (
            word if word.isdigit() else known.get(word) for word in (step or "", usage.stride(letter) or "")
        )
        side = (stride or fixed or free) if usage.uses(f"threadIdx.{letter}") else "1"
        block.append([*given, "1", "1"][index] if given else side)
        if not usage.uses(f"blockIdx.{letter}"):
            grid.append("1")
        else:
            is_tiled = fixed or (step or "").startswith("blockDim")
            grid.append(f"cdiv({covered}, {fixed or block[-1]})" if is_tiled else covered)
    return _trimmed(grid), _trimmed(block)


def _trimmed(dimensions: list[str]) -> list[str]:
    while len(dimensions) > 1 and dimensions[-1] == "1":
        dimensions.pop()
    return dimensions


def _flow(values: Mapping[str, int]) -> str:
    return "{" + ", ".join(f"{config_name(name)}: {value}" for name, value in values.items()) + "}"


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./-]+", text, re.ASCII) and config_name(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=False)

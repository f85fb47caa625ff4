"""Draft a config's `size` and `args` from a kernel's parameters."""

import keyword
import re
from collections.abc import Iterator

from ado.model.dtypes import is_float
from ado.system.errors import InputError
from ado.toolchain.declarations import Declaration, Usage, Variable

GUESS = " # a guess"

_YAML_WORDS = ("yes", "no", "on", "off", "null")
_SIZE_NAME = re.compile(r"^[mnk]$|width|height|depth|rows|cols|size|len|count|num|dim|batch", re.IGNORECASE)
# Every size gets the same value, so that mistaking one for another reads nothing out of bounds.
_EXTENT_BY_RANK = {1: 1 << 20, 2: 512, 3: 128}
_LEAST_EXTENT = 32
_MOST_AXES = 4


def config_name(name: str) -> str:
    """A C name that neither YAML nor an expression takes for something else."""
    return f"{name}_" if keyword.iskeyword(name) or name.lower() in _YAML_WORDS else name


class Arguments:
    def __init__(self, kernel: Declaration) -> None:
        """Raises `InputError` for a kernel that no config can describe."""
        self.kernel = kernel
        for variable in kernel.parameters:
            _require_supported(variable)
        integers = [variable.name for variable in kernel.parameters if _is_integer(variable)]
        self.usage = usage = Usage(kernel.body, integers)
        pointers = [variable for variable in kernel.parameters if variable.pointers]
        self.shapes = {variable.name: usage.shape(variable.name) for variable in pointers}
        extents = [*usage.bounds.values(), *filter(None, self.shapes.values())]
        used = {name for extent in extents for name in extent}
        named = [name for name in integers if name in used or _SIZE_NAME.search(name)] or integers
        taken = {variable.name for variable in kernel.parameters}
        self.sizes = named or [next(name for name in ("n", "count", "n_") if name not in taken)]
        axes = sum(usage.uses(f"blockIdx.{letter}") for letter in "xyz")
        # A buffer of unknown shape gets every size, so that it is large enough.
        unknown = 1 if all(self.shapes.values()) else min(len(self.sizes), _MOST_AXES)
        self.rank = max(axes, unknown, *map(len, extents))
        self.lines = [line for variable in kernel.parameters for line in self._describe(variable)]
        if not any("output: true" in line or "inout: true" in line for line in self.lines):
            raise InputError("it writes through none of its pointers, so nothing could be checked")

    @property
    def size_line(self) -> str:
        extent = _EXTENT_BY_RANK.get(self.rank, _LEAST_EXTENT)
        return "size: {" + ", ".join(f"{config_name(name)}: {extent}" for name in self.sizes) + "}"

    def _describe(self, variable: Variable) -> Iterator[str]:
        name = config_name(variable.name)
        if variable.pointers:
            role = "input" if variable.is_const else self.usage.role(variable.name)
            yield self._buffer(name, variable, role, self.shapes[variable.name])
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
        else:
            value = "1.5" if is_float(variable.dtype or "") else "1"
            yield f"{name}: {{dtype: {variable.dtype}, value: {value}}}{GUESS}"

    def _buffer(self, name: str, variable: Variable, role: str, shape: list[str] | None) -> str:
        dtype, lanes = _elements(variable)
        # With sizes to spare, one for each axis; else the last one again.
        fallback = [self.sizes[min(axis, len(self.sizes) - 1)] for axis in range(self.rank)]
        extents = [config_name(extent) for extent in shape or fallback] + [str(lanes)] * (lanes > 1)
        keys = [f"dtype: {dtype or 'float32'}", f"shape: [{', '.join(extents)}]"]
        if role != "input":
            keys.append(f"{role}: true")
        if role == "output" and not shape:
            keys.append("init: zeros")  # a guessed shape may hold more than the kernel writes
        remark = "" if shape else "; the shape is a guess"
        remark += "" if dtype else f"; the dtype of a {variable.spelled} is a guess"
        return f"{name}: {{{', '.join(keys)}}}" + remark.replace(";", " #", 1)


def _is_integer(variable: Variable) -> bool:
    return "int" in (variable.dtype or "") and not variable.pointers and variable.lanes == 1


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
    plain = all(part.pointers or (part.dtype and part.lanes == 1) for part in members or [variable])
    if not plain:
        raise InputError(f"{variable.name} has the type {variable.spelled}, whose layout is unknown")

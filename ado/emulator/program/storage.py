"""Where variables are: a module's own, and a kernel's parameters, shared variables and stack frames."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ado.emulator.engine.state import RANK_SHIFT, SEGMENT_BIAS, SEGMENT_BITS
from ado.emulator.errors import PtxError, UnsupportedError
from ado.emulator.memory import Memory
from ado.emulator.ptx.parser import NAME, parse_number, parse_operand
from ado.emulator.ptx.syntax import B32, Address, FloatBits, Operand, Type, Unit, Variable

if TYPE_CHECKING:
    from ado.emulator.program.context import Routine

# Since sm_80 a block has this much more, which cooperative groups use for tiles wider than a warp.
RESERVED_SHARED = Variable("%reserved_smem_offset_1", "shared", B32, size=1024, align=16)

RETURN_ADDRESS_OFFSET = 0
_RECURSION_DEPTH = 256

_FIRST_FUNCTION_ADDRESS = 0x1000
_MASKED = re.compile(r"(0[xX][fF]{2}0*)\((.*)\)")
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def pack(variables: Iterable[Variable], start: int = 0, align: int = 1) -> tuple[dict[Variable, int], int]:
    """Each variable's offset, and the end of the last."""
    offsets, end = {}, start
    for variable in variables:
        offsets[variable] = round_up(end, max(align, variable.align))
        end = offsets[variable] + variable.size
    return offsets, end


class Segment(NamedTuple):
    name: str
    start: int
    size: int


class SharedLayout:
    """Static variables lie as on a GPU, then the dynamic memory, at which all extern ones start."""

    def __init__(self, unit: Unit, routines: Iterable[Routine]) -> None:
        declared, used = list(unit.variables.values()), set()
        for routine in routines:
            declared += routine.body.variables
            used |= routine.variables
        static = [variable for variable in declared if variable in used and not variable.extern]
        dynamic = [variable for variable in declared if variable in used and variable.extern]
        self.static_bytes = pack(static)[1]
        static = [RESERVED_SHARED, *static] if RESERVED_SHARED in used else static
        offsets, end = pack(static)
        self._static = [Segment(variable.name, offsets[variable], variable.size) for variable in static]
        self._dynamic_name = dynamic[0].name if dynamic else "dynamic shared memory"
        self._dynamic_start = round_up(end, max([16, *(v.align for v in dynamic)]))
        if len(static) + 1 >= 1 << (RANK_SHIFT - SEGMENT_BITS):
            raise UnsupportedError(f"the emulator cannot run a kernel with {len(static)} shared variables")
        # Segment 0 stays empty, so that a null pointer points at nothing.
        self.addresses = {v: _address(number, offsets[v]) for number, v in enumerate(static, 1)}
        self.addresses |= dict.fromkeys(dynamic, _address(len(static) + 1, self._dynamic_start))

    def segments(self, dynamic_bytes: int) -> list[Segment]:
        dynamic = Segment(self._dynamic_name, self._dynamic_start, dynamic_bytes)
        return [Segment("", 0, 0), *self._static, dynamic]


def _address(segment: int, offset: int) -> int:
    return (segment << SEGMENT_BITS) + SEGMENT_BIAS + offset


@dataclass
class Frame:
    """The return address, a function's parameters, those of its calls, saved registers, then its arrays."""

    offsets: dict[Variable, int]
    saved: dict[str, int]
    """Where a recursive function keeps its registers during a call."""
    size: int


def lay_out_frame(routine: Routine) -> Frame:
    function, declared = routine.function, routine.body.variables
    own = [] if function.is_kernel else [*function.parameters, *function.returns]
    passed = [variable for variable in declared if variable.space == "param"]
    offsets, end = pack([*own, *passed], start=0 if function.is_kernel else 8, align=16)
    saved: dict[str, int] = {}
    end = round_up(end, 8)
    for name in _register_names(routine) if routine.reaches(routine) else ():
        saved[name], end = end, end + 8
    arrays, end = pack((variable for variable in declared if variable.space == "local"), start=end)
    return Frame(offsets | arrays, saved, round_up(end, 16))


def _register_names(routine: Routine) -> list[str]:
    labels = {item for item in routine.body.statements if isinstance(item, str)}
    found = {
        statement.scope.find(name)
        for statement in routine.body.statements
        if not isinstance(statement, str)
        for name in NAME.findall(statement.operands)
    }
    return sorted(name for name in found if isinstance(name, str) and name not in labels)


def stack_bytes(frames: dict[Routine, Frame]) -> int:
    """`frames` has callees first."""
    depths: dict[Routine, int] = {}
    for routine, frame in frames.items():
        own = frame.size * (_RECURSION_DEPTH if routine.reaches(routine) else 1)
        depths[routine] = own + max((depths.get(callee, 0) for callee in routine.callees), default=0)
    return max(depths.values())


def literal_bits(literal: int | float | FloatBits, kind: Type | None) -> int:
    """A literal as an operand of the given type."""
    is_float = kind is not None and kind.name in ("f32", "f64")
    if isinstance(literal, FloatBits):
        if kind is None or not is_float or literal.bits == kind.bits:
            return literal.value
        raw = literal.value.to_bytes(literal.bits // 8, "little")
        literal = struct.unpack(_FLOAT_FORMATS[literal.bits], raw)[0]
    if isinstance(literal, int) and not is_float:
        return literal
    with np.errstate(over="ignore"):
        number = np.array(literal).astype(_FLOAT_FORMATS.get(kind.bits if kind else 64, "<d"))
    return int.from_bytes(number.tobytes(), "little")


class Variables:
    """Maps a variable when it is first asked for."""

    def __init__(self, unit: Unit, memory: Memory) -> None:
        self._unit, self._memory = unit, memory
        self._addresses: dict[tuple[str, str], int] = {}

    def address(self, variable: Variable, owner: str = "") -> int:
        """`owner` names the function, for a variable declared inside one."""
        key = ("" if self._unit.variables.get(variable.name) is variable else owner, variable.name)
        if key not in self._addresses:
            if variable.extern:
                raise UnsupportedError(f"{variable.name} is defined in another file, and none is linked")
            data = np.zeros(variable.size, np.uint8)
            self._addresses[key] = self._memory.map(data, variable.name)
            initial = self._initial_bytes(variable)[: variable.size]
            data[: len(initial)] = np.frombuffer(initial, np.uint8)
        return self._addresses[key]

    def function_address(self, name: str) -> int:
        return _FIRST_FUNCTION_ADDRESS + 16 * list(self._unit.functions.values()).index(
            self._unit.functions[name]
        )

    def _initial_bytes(self, variable: Variable) -> bytes:
        items = re.sub(r"[{}\s]", "", variable.initializer or "").split(",")
        size = variable.type.size
        values = (self._value(item, variable.type) % (1 << 8 * size) for item in items if item)
        return b"".join(value.to_bytes(size, "little") for value in values)

    def _value(self, text: str, kind: Type) -> int:
        if (number := parse_number(text)) is not None:
            return literal_bits(number, kind)
        if masked := _MASKED.fullmatch(text):  # One byte of a pointer, in a packed struct.
            return self._value(masked[2], kind) >> (int(masked[1], 16).bit_length() - 8) & 0xFF
        symbol: Operand = parse_operand("[" + re.sub(r"generic\(|\)", "", text) + "]")
        if isinstance(symbol, Address):
            if symbol.base in self._unit.functions:
                return self.function_address(symbol.base)
            if symbol.base in self._unit.variables:
                return self.address(self._unit.variables[symbol.base]) + symbol.offset
        raise PtxError(f"cannot read the initializer `{text}`")


def plain_name(name: str) -> str:
    """A variable in a function or a namespace is mangled, and ends in a length and its own name."""
    for match in reversed(list(re.finditer(r"(?=(\d+))", name)) if name.startswith("_Z") else []):
        length, end = int(match[1]), match.start() + len(match[1])
        own, rest = name[end : end + length], name[end + length :]
        if len(own) == length and own.isidentifier() and re.fullmatch(r"E?[_\d$]*", rest):
            return own
    return name

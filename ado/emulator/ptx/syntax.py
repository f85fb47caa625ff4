"""The parts of a PTX module, and its scalar types."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ado.emulator.results import SourceLine


class Type(NamedTuple):
    name: str
    kind: str
    """One of b, u, s, f and p (predicate)."""
    bits: int
    """Of one element."""
    exponent: int = 0
    mantissa: int = 0
    elements: int = 1
    """Packed in one register."""

    @property
    def size(self) -> int:
        return max(1, self.bits * self.elements // 8)

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    def fields(self, prefix: str = "") -> dict[str, Any]:
        """The type as fields of an instruction."""
        values = {
            "bits": self.bits,
            "mask": (1 << self.bits) - 1,
            "sign": 1 << (self.bits - 1) if self.kind == "s" else 0,
            "exponent": self.exponent,
            "mantissa": self.mantissa,
        }
        return {prefix + name: value for name, value in values.items()}


_FLOATS = [
    Type("f16", "f", 16, 5, 10),
    Type("bf16", "f", 16, 8, 7),
    Type("e4m3", "f", 8, 4, 3),
    Type("e5m2", "f", 8, 5, 2),
]
_PAIRED = [*_FLOATS, Type("u16", "u", 16), Type("s16", "s", 16)]

TYPES = {
    kind.name: kind
    for kind in (
        *(Type(f"{letter}{bits}", letter, bits) for letter in "bus" for bits in (2, 4, 8, 16, 32, 64)),
        *_FLOATS,
        *(kind._replace(name=f"{kind.name}x2", elements=2) for kind in _PAIRED),
        Type("b1", "b", 1),
        Type("b128", "b", 64, elements=2),
        Type("pred", "p", 1),
        Type("tf32", "f", 32, 8, 10),
        Type("f32", "f", 32, 8, 23),
        Type("f64", "f", 64, 11, 52),
    )
}
B32, U32, S32, B64, S64, PRED = (TYPES[name] for name in ("b32", "u32", "s32", "b64", "s64", "pred"))

INTEGERS = tuple(f"{letter}{bits}" for letter in "bus" for bits in (8, 16, 32, 64))
HALVES = ("f16", "f16x2", "bf16", "bf16x2")


@dataclass(frozen=True)
class FloatBits:
    """A literal such as 0f3F800000."""

    value: int
    bits: int


@dataclass(frozen=True)
class Address:
    """[base+offset], or a variable's name plus an offset."""

    base: str | None
    offset: int


@dataclass(frozen=True)
class Negated:
    name: str


Operand = str | int | float | FloatBits | Address | Negated | tuple["Operand", ...]
"""A tuple is a vector {a, b}, a list (a, b) or a pair a|b."""


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    type: Type
    size: int
    align: int
    extern: bool = False
    initializer: str | None = None


_NUMBERED = re.compile(r"(.*?)(\d+)")


@dataclass(eq=False)
class Scope:
    """The names declared between a pair of braces. Inline assembly often reuses them."""

    number: int
    parent: "Scope | None" = None
    variables: dict[str, Variable] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """Registers and labels."""
    ranges: dict[str, int] = field(default_factory=dict)
    """Registers declared as %r<9>."""
    predicates: set[str] = field(default_factory=set)
    """The names and ranges that are .pred."""
    targets: dict[str, list[str]] = field(default_factory=dict)

    def is_predicate(self, name: str) -> bool:
        if name in self.names:
            return name in self.predicates
        numbered = _NUMBERED.fullmatch(name)
        if numbered and numbered[1] in self.ranges:
            return numbered[1] in self.predicates
        return self.parent is not None and self.parent.is_predicate(name)

    def find(self, name: str) -> "Variable | str | None":
        """A variable, or the name of a register or label made unique in its function."""
        if name in self.variables:
            return self.variables[name]
        numbered = _NUMBERED.fullmatch(name)
        if name in self.names or (numbered and int(numbered[2]) < self.ranges.get(numbered[1], 0)):
            return f"{name}@{self.number}"
        return self.parent.find(name) if self.parent else None


@dataclass(frozen=True)
class Location:
    line: SourceLine | None
    """The innermost line of the user's own source; None in code with no line information."""
    site: tuple[tuple[int, int, int], ...] = ()
    """File, line and column at each level of inlining. Empty for code merged from several places."""
    in_library: bool = False
    callers: tuple[SourceLine, ...] = ()
    """The user's lines that `line` is inlined into, the outermost last."""


@dataclass(frozen=True)
class Statement:
    opcode: str
    operands: str
    guard: str | None
    scope: Scope
    location: Location
    ptx_line: int


@dataclass
class Body:
    statements: list[Statement | str]
    """Instructions and labels."""
    variables: list[Variable]
    wrappers: set[SourceLine] = field(default_factory=set)


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    returns: list[Variable]
    directives: dict[str, tuple[int, ...]]
    text: str | None
    """The body, which is read only if a launched kernel needs it. None if it is defined elsewhere."""
    ptx_line: int


@dataclass
class Unit:
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)
    is_debug: bool = False

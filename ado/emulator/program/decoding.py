"""The table of instructions, and the view that a decoder has of one statement."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ado.emulator.engine.lanes import lanewise
from ado.emulator.engine.native import Handler
from ado.emulator.engine.state import (
    BRANCH,
    DOWNWARD,
    NEAREST,
    PLAIN,
    ROUNDED,
    TOWARD_ZERO,
    UPWARD,
    Instruction,
)
from ado.emulator.errors import PtxError, UnsupportedError
from ado.emulator.memory import PARAMETER_WINDOW, window_start
from ado.emulator.program.context import Context, Routine
from ado.emulator.program.steps import (
    STACK_POINTER,
    Constant,
    Cost,
    Listing,
    Register,
    Step,
    Value,
    special_value,
)
from ado.emulator.program.storage import RESERVED_SHARED, literal_bits
from ado.emulator.ptx.parser import parse_operands
from ado.emulator.ptx.syntax import TYPES, Address, Negated, Operand, Statement, Type, Variable

Decoder = Callable[["Op"], None]
DECODERS: dict[str, dict[str | None, Decoder]] = {}
"""By mnemonic, then by the name of the statement's last type, or None for any."""

_ROUNDINGS = {"rn": NEAREST, "rz": TOWARD_ZERO, "rm": DOWNWARD, "rp": UPWARD}


def instruction(*mnemonics: str, types: Iterable[str | None] = (None,)) -> Callable[[Decoder], Decoder]:
    """Register a decoder. A mnemonic may have several words, such as "cp.async"; the longest match wins."""

    def register(decoder: Decoder) -> Decoder:
        for mnemonic in mnemonics:
            DECODERS.setdefault(mnemonic, {}).update(dict.fromkeys(types, decoder))
        return decoder

    return register


@lanewise
def add(ins: Instruction, a: int, b: int) -> int:
    return a + b


@lanewise
def invert(ins: Instruction, a: int) -> int:
    return ~a


class Op:
    """A decoder takes the modifiers that it knows and emits steps. One left over refuses the statement."""

    def __init__(self, context: Context, routine: Routine, statement: Statement, listing: Listing) -> None:
        self.context, self.routine, self.statement, self.listing = context, routine, statement, listing
        self.line = routine.line_of(statement)
        words = statement.opcode.split(".")
        length = next((n for n in (3, 2) if ".".join(words[:n]) in DECODERS), 1)
        self.name = ".".join(words[:length])
        self.types = [TYPES[word] for word in words[length:] if word in TYPES]
        self.modifiers = [word for word in words[length:] if word not in TYPES]
        self.operands: tuple[Operand, ...] = ()
        self.guard: Register | None = None
        self.guard_negated = (statement.guard or "").startswith("!")

    def decode(self) -> None:
        decoders = DECODERS.get(self.name, {})
        decoder = decoders.get(self.types[-1].name if self.types else None) or decoders.get(None)
        if decoder is None:
            raise self.refuse()
        try:
            self.operands = parse_operands(self.statement.operands)
            if self.statement.guard:
                self.guard = self.result(self.statement.guard.lstrip("! \t"))
            decoder(self)
        except (IndexError, ValueError, PtxError) as error:
            raise self.refuse() if self.modifiers else self.malformed() from error
        if self.modifiers:
            raise self.refuse()

    def refuse(self, what: str | None = None) -> UnsupportedError:
        return UnsupportedError(f"{self.line}: the emulator cannot run {what or self.statement.opcode}")

    def malformed(self) -> PtxError:
        text = " ".join(f"{self.statement.opcode} {self.statement.operands}".split())
        return PtxError(f"cannot read line {self.statement.ptx_line} of the PTX: `{text[:80]}`")

    # Modifiers

    @property
    def type(self) -> Type:
        return self.types[-1]

    def take(self, *names: str) -> str | None:
        """Remove and return the first modifier that is among `names`."""
        found = next((word for word in self.modifiers if word in names), None)
        if found:
            self.modifiers.remove(found)
        return found

    def need(self, *names: str) -> str:
        if (found := self.take(*names)) is None:
            raise self.refuse()
        return found

    def has(self, name: str) -> bool:
        return self.take(name) is not None

    def ignore(self, *prefixes: str) -> None:
        self.modifiers = [word for word in self.modifiers if not word.startswith(prefixes)]

    def rounding(self, suffix: str = "") -> int | None:
        found = self.take(*(name + suffix for name in _ROUNDINGS))
        return _ROUNDINGS[found[:2]] if found else None

    # Operands

    def vector(self, index: int) -> tuple[Operand, ...]:
        operand = self.operands[index]
        return operand if isinstance(operand, tuple) else (operand,)

    def variable(self, name: Operand | None) -> Variable | None:
        if not isinstance(name, str):
            return None
        found = self.statement.scope.find(name) or self.context.unit.variables.get(name)
        return found if isinstance(found, Variable) else None

    def result(self, operand: Operand) -> Register:
        if operand == "_":
            return self.temporary()
        if isinstance(operand, str) and isinstance(name := self.statement.scope.find(operand), str):
            return Register(name)
        raise self.malformed()

    def source(self, operand: Operand, kind: Type | None = None) -> Value:
        if isinstance(operand, tuple):
            (operand,) = operand
            return self.source(operand, kind)
        if isinstance(operand, Negated):
            return self.compute(invert, self.source(operand.name))
        if not isinstance(operand, str | Address):
            return Constant(literal_bits(operand, kind))
        base, offset = self.address(operand)
        if isinstance(base, Constant) and isinstance(base.value, int):
            return Constant(base.value + offset)
        return self.compute(add, base, Constant(offset)) if offset or base == STACK_POINTER else base

    def sources(self, kind: Type | None = None) -> list[Value]:
        """Every operand but the first."""
        return [self.source(operand, kind) for operand in self.operands[1:]]

    def address(self, operand: Operand) -> tuple[Value, int]:
        if not isinstance(operand, str | Address):
            raise self.malformed()
        name, offset = (operand, 0) if isinstance(operand, str) else (operand.base, operand.offset)
        if name is None:
            return Constant(0), offset
        found = self.statement.scope.find(name) or self.context.unit.variables.get(name)
        if isinstance(found, str):
            return Register(found), offset
        if found is not None:
            base, start = self._place(found)
            return base, start + offset
        if name in self.context.unit.functions:
            return Constant(self.context.variables.function_address(name)), offset
        if name == RESERVED_SHARED.name:
            return Constant(self.context.shared.addresses[RESERVED_SHARED]), offset
        if (special := special_value(name)) is not None:
            return special, offset
        raise self.refuse(f"{self.statement.opcode} of {name}")

    def _place(self, variable: Variable) -> tuple[Value, int]:
        context = self.context
        if variable.space == "reg":
            raise self.refuse("a function whose parameters are .reg")
        if variable in context.frames[self.routine].offsets:
            return STACK_POINTER, context.frames[self.routine].offsets[variable]
        if variable in context.parameters:
            return Constant(window_start(PARAMETER_WINDOW)), context.parameters[variable]
        if variable.space == "shared":
            return Constant(context.shared.addresses[variable]), 0
        return Constant(context.variables.address(variable, self.routine.function.name)), 0

    # Steps

    def temporary(self) -> Register:
        return Register(self.context.unique("temporary"))

    def emit(
        self,
        handler: Handler | None,
        results: Sequence[Register],
        sources: Sequence[Value],
        cost: Cost | None = None,
        flow: int = PLAIN,
        **fields: Any,
    ) -> Step:
        """Add a step under the statement's guard. Of a statement's steps, one should have a cost."""
        if fields.get("rounding") in (TOWARD_ZERO, DOWNWARD, UPWARD):
            flow = ROUNDED
        step = Step(
            handler, list(results), list(sources), self.line, self.statement.opcode, cost, fields, flow
        )
        step.guard, step.guard_negated = self.guard, self.guard_negated
        step.callers = self.statement.location.callers
        wrappers = self.routine.body.wrappers
        if self.line in wrappers and step.callers:
            step.counted_at = next((line for line in step.callers if line not in wrappers), step.callers[-1])
        self.listing.append(step)
        return step

    def compute(self, handler: Handler, *sources: Value, **fields: Any) -> Register:
        """An intermediate value, which costs nothing."""
        result = self.temporary()
        self.emit(handler, [result], sources, **fields)
        return result

    def simple(self, handler: Handler, arity: int, cost: Cost | None, **fields: Any) -> None:
        """The usual case: one result and `arity` sources, all of the statement's type."""
        if len(self.operands) != arity + 1:
            raise self.malformed()
        result = self.result(self.operands[0])
        self.emit(handler, [result], self.sources(self.type), cost, **self.type.fields() | fields)

    def jump(self, label: str, cost: Cost | None = None) -> Step:
        step = self.emit(None, [], [], cost, BRANCH)
        step.target, step.is_last = label, True
        return step

"""The functions and variables that one kernel needs, and what its instructions must know of them."""

import itertools
import re
from dataclasses import dataclass, field

from ado.emulator.program.storage import RESERVED_SHARED, SharedLayout, Variables, lay_out_frame, pack
from ado.emulator.ptx.parser import NAME, parse_body
from ado.emulator.ptx.syntax import Body, Function, Statement, Unit, Variable
from ado.emulator.results import SourceLine

_MOVED_NAME = re.compile(r"\bmov\.[ub]64\s+[^,;]+,\s*([A-Za-z_$][\w$]*)\s*;")


@dataclass(eq=False)
class Routine:
    """A function that the kernel may run."""

    function: Function
    body: Body
    called_from: SourceLine | None
    callees: list["Routine"] = field(default_factory=list)
    variables: set[Variable] = field(default_factory=set)

    def line_of(self, statement: Statement) -> SourceLine:
        """Library functions are blamed on the first line that calls them."""
        line = statement.location.line
        if self.called_from and (line is None or statement.location.in_library):
            return self.called_from
        return line or SourceLine("<ptx>", statement.ptx_line)

    def reaches(self, other: "Routine") -> bool:
        seen, pending = set(), list(self.callees)
        while pending:
            if (routine := pending.pop()) not in seen:
                seen.add(routine)
                pending += routine.callees
        return other in seen


def find_routines(unit: Unit, kernel: Function) -> dict[str, Routine]:
    """Callees come before their callers, and so the kernel last."""
    begun: dict[str, Routine] = {}
    finished: dict[str, Routine] = {}

    def visit(function: Function, called_from: SourceLine | None) -> Routine:
        if function.name in begun:
            return begun[function.name]
        routine = begun[function.name] = Routine(function, parse_body(function, unit.files), called_from)
        shared = {v.name for v in (*unit.variables.values(), *routine.body.variables) if v.space == "shared"}
        for statement in routine.body.statements:
            if isinstance(statement, str):
                continue
            names = NAME.findall(statement.operands)
            if RESERVED_SHARED.name in names:
                routine.variables.add(RESERVED_SHARED)
            for name in shared.intersection(names):
                if isinstance(found := statement.scope.find(name) or unit.variables.get(name), Variable):
                    routine.variables.add(found)
            if statement.opcode.partition(".")[0] == "call":
                line = routine.line_of(statement)
                for callee in call_targets(unit, statement):
                    if callee.text is not None and not callee.is_kernel:
                        routine.callees.append(visit(callee, None if line.file == "<ptx>" else line))
        finished[function.name] = routine
        return routine

    visit(kernel, None)
    return finished


def call_targets(unit: Unit, call: Statement) -> list[Function]:
    """The function named, or for an indirect call all of that shape whose address is taken anywhere."""
    before, name, after = _split_call(call.operands)
    if name in unit.functions:
        return [unit.functions[name]]
    taken = {n for f in unit.functions.values() for n in _MOVED_NAME.findall(f.text or "")}
    taken.update(n for v in unit.variables.values() for n in NAME.findall(v.initializer or ""))
    shape = [[_size(call, name) for name in names] for names in (before, after)]
    return [
        function
        for name, function in unit.functions.items()
        if name in taken
        and function.text is not None
        and not function.is_kernel
        and [[v.size for v in function.returns], [v.size for v in function.parameters]] == shape
    ]


def _split_call(operands: str) -> tuple[list[str], str, list[str]]:
    match = re.match(r"\s*(?:\(([^)]*)\)\s*,)?\s*([\w$%]*)\s*(?:,\s*\(([^)]*)\))?", operands)
    assert match  # Every part is optional.
    return NAME.findall(match[1] or ""), match[2], NAME.findall(match[3] or "")


def _size(call: Statement, name: str) -> int:
    variable = call.scope.find(name)
    return variable.size if isinstance(variable, Variable) else 0


class Context:
    def __init__(self, unit: Unit, kernel: Function, variables: Variables) -> None:
        self.unit, self.kernel, self.variables = unit, kernel, variables
        self.routines = find_routines(unit, kernel)
        self.frames = {routine: lay_out_frame(routine) for routine in self.routines.values()}
        self.shared = SharedLayout(unit, self.routines.values())
        self.parameters, self.parameter_bytes = pack(kernel.parameters)
        self._numbers = itertools.count()
        self._sites: dict[object, int] = {}

    def unique(self, prefix: str) -> str:
        return f"{prefix}#{next(self._numbers)}"

    def site_number(self, site: object) -> int:
        """Counts from 1."""
        return self._sites.setdefault(site, len(self._sites) + 1)

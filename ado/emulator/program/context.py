"""What the instructions of one kernel need to know about the whole of it."""

import itertools

from ado.emulator.program.reach import find_routines
from ado.emulator.program.storage import SharedLayout, Variables, lay_out_frame, pack
from ado.emulator.ptx.syntax import Function, Unit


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

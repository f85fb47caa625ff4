"""A PTX module, loaded into a device's memory."""

from typing import TYPE_CHECKING

from ado.emulator.errors import PtxError
from ado.emulator.memory import Memory
from ado.emulator.program.context import Context
from ado.emulator.program.storage import Variables
from ado.emulator.ptx.parser import parse_unit

if TYPE_CHECKING:
    from ado.emulator.kernel import Kernel


class Module:
    def __init__(self, ptx: str, memory: Memory, watches_indices: bool = False) -> None:
        """`watches_indices` costs some speed, and fills in `Result.wraps`."""
        self.memory, self._watches_indices = memory, watches_indices
        self._unit = parse_unit(ptx)
        self._variables = Variables(self._unit, memory)
        self._kernels: dict[str, Kernel] = {}

    @property
    def entries(self) -> tuple[str, ...]:
        """The kernels' mangled names."""
        functions = self._unit.functions.items()
        return tuple(name for name, function in functions if function.is_kernel and function.text is not None)

    def kernel(self, name: str) -> "Kernel":
        """Raises UnsupportedError if this kernel, or a function that it calls, needs a GPU."""
        from ado.emulator.kernel import Kernel  # Imports numba.

        if name not in self.entries:
            raise PtxError(f"the PTX has no kernel {name}; it has: {', '.join(self.entries) or 'none'}")
        if name not in self._kernels:
            context = Context(self._unit, self._unit.functions[name], self._variables)
            self._kernels[name] = Kernel(context, self.memory, self._watches_indices)
        return self._kernels[name]

    def variable(self, name: str) -> int:
        """The address of a __device__ or __constant__ variable."""
        variable = self._unit.variables.get(name)
        if variable is None or variable.space not in ("global", "const"):
            raise PtxError(f"the PTX has no __device__ or __constant__ variable {name}")
        return self._variables.address(variable)

"""A job's buffers on the GPU."""

from collections.abc import Iterable

import numpy as np

from ado.measure.cuda import driver
from ado.measure.data import Arrays
from ado.model.dtypes import numpy_dtype
from ado.model.job import Job
from ado.system.errors import WrongResult

# A GPU lets a small overrun pass in silence, so each buffer lies between two margins that show one.
_MARGIN = 512  # keeps the allocator's alignment
_MARGIN_BYTE = 0xFF  # NaN in every float, so that reading past an input spoils the result too


class DeviceBuffers:
    def __init__(self, job: Job, initial: Arrays) -> None:
        self.specs, self.initial = job.buffers, initial
        self._memory = {
            name: driver.allocate(spec.nbytes + 2 * _MARGIN) + _MARGIN for name, spec in self.specs.items()
        }
        self.addresses: dict[str, int] = {name: memory.ptr for name, memory in self._memory.items()}
        for name, spec in self.specs.items():
            driver.fill(self.addresses[name] - _MARGIN, _MARGIN_BYTE, spec.nbytes + 2 * _MARGIN)
        self._upload(self.specs)
        # Kept on the device, so that a reset before each sample need not cross the bus.
        self._pristine = {name: driver.allocate(s.nbytes) for name, s in self.specs.items() if s.needs_reset}
        for name, memory in self._pristine.items():
            driver.copy(memory.ptr, self.addresses[name], self.specs[name].nbytes)
        driver.synchronize()

    def arrays(self) -> dict[str, driver.Array]:
        return {
            name: driver.as_array(self._memory[name], spec.shape, numpy_dtype(spec.dtype))
            for name, spec in self.specs.items()
        }

    def holds(self, address: int) -> bool:
        return any(0 <= address - self.addresses[name] < spec.nbytes for name, spec in self.specs.items())

    def restore(self) -> None:
        """Poison the outputs again. Inputs are left as they are, so that damage to one shows."""
        self._upload(name for name, spec in self.specs.items() if spec.role != "input")

    def queue_reset(self) -> None:
        """Only of the buffers that the variant both reads and writes."""
        for name, memory in self._pristine.items():
            driver.copy(self.addresses[name], memory.ptr, self.specs[name].nbytes)

    def download(self) -> Arrays:
        arrays = {}
        for name, spec in self.specs.items():
            raw = np.empty(spec.nbytes + 2 * _MARGIN, np.uint8)
            driver.copy(raw.ctypes.data, self.addresses[name] - _MARGIN, raw.size)
            driver.synchronize()
            for side, margin in (("before the start", raw[:_MARGIN]), ("past the end", raw[-_MARGIN:])):
                if (margin != _MARGIN_BYTE).any():
                    raise WrongResult(f"it wrote {side} of {name}; runner=emulator gives the source line")
            arrays[name] = raw[_MARGIN:-_MARGIN].view(numpy_dtype(spec.dtype)).reshape(spec.shape)
        return arrays

    def _upload(self, names: Iterable[str]) -> None:
        for name in names:
            driver.copy(self.addresses[name], self.initial[name].ctypes.data, self.specs[name].nbytes)
        driver.synchronize()

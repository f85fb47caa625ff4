"""Keep the GPU waiting until all of a sample is queued, so that the host's launch cost is not in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ado.measure.cuda import driver
from ado.toolchain.build import build
from ado.toolchain.program import Request

# Far more than queueing takes, and far less than a display's watchdog allows.
_PATIENCE_NS = 250_000_000


class Gate:
    def __init__(self, arch: str) -> None:
        program = build(Request(Path(__file__).with_name("gate.cu"), arch, ("hold",)))
        self._hold = driver.load(program, program.kernels["hold"][0])
        self._flags = driver.allocate_pinned(8).view(np.int32)
        self._arguments = (np.uint64(self._flags.ctypes.data), np.uint64(_PATIENCE_NS))

    @contextmanager
    def closed(self) -> Iterator[None]:
        """What is queued inside starts at the end. The gate's last use must have finished."""
        self._flags[:] = 0
        self._hold((1,), (1,), self._arguments)
        try:
            yield
        finally:
            self._flags[0] = 1

    def pass_through(self) -> None:
        """Launch the gate already open: the smallest kernel that there is."""
        self._flags[:] = (1, 0)
        self._hold((1,), (1,), self._arguments)

    @property
    def gave_up(self) -> bool:
        """Whether the work started early, last time. Wait for the stream before asking."""
        return bool(self._flags[1])

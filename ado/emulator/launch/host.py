"""The functions of CUDA's runtime that a kernel may call: printf, assert, malloc and free; and trap."""

import ctypes
import re
import struct
from collections.abc import Callable
from functools import partial

import numpy as np

from ado.emulator.engine import state
from ado.emulator.launch.device import DeviceState
from ado.emulator.launch.faults import fault_of
from ado.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BITS
from ado.emulator.program.assemble import PINNED
from ado.emulator.program.steps import STACK_POINTER, HostCall
from ado.emulator.results import Fault, FaultKind

# As on a GPU by default.
_OUTPUT_LIMIT = 1 << 20
_HEAP_BYTES = 8 << 20
_HEAP_NAME = "a block from malloc"

Reader = Callable[[int, int], bytes]
"""Up to this many bytes at a generic address; fewer where its buffer ends."""

_SPECIFIER = re.compile(r"%([-+ #0]*)(\*|\d+)?(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcsp%])")
_LIBC = ctypes.CDLL(None)
_LONGEST_STRING = 1 << 16


class Host:
    def __init__(self, device: DeviceState) -> None:
        self._device = device
        self._printed: list[str] = []
        self._printed_size = 0

    @property
    def output(self) -> str:
        return "".join(self._printed)

    def serve(self) -> Fault | None:
        """Run the call that the engine stopped at, for each of its lanes."""
        device, machine = self._device, self._device.machine
        pc, resident = int(machine["call_pc"]), device.current
        call = device.program.steps[pc].host_call
        assert call is not None
        warp = int(device.running_warp["agent"])
        for lane in (lane for lane in range(state.WARP_SIZE) if machine["call_lanes"] >> lane & 1):
            thread = warp * state.WARP_SIZE + lane
            start = resident.registers[warp, PINNED[STACK_POINTER], lane] - state.LOCAL_BIAS
            if failure := self._call(call, thread, resident.local[thread, start:]):
                return fault_of(device, *failure, pc, thread)
        if call.name in ("malloc", "free"):
            device.map_buffers()
        return None

    def _call(self, call: HostCall, thread: int, frame: np.ndarray) -> tuple[FaultKind, str] | None:
        arguments = [
            int.from_bytes(frame[offset : offset + 8].tobytes(), "little") for offset in call.arguments
        ]
        read, memory, result = partial(self._read, thread), self._device.memory, 0
        if call.name == "__assertfail":
            return FaultKind.ASSERT, f"assertion failed: {read_string(read, arguments[0])}"
        if call.name == "vprintf" and self._printed_size < _OUTPUT_LIMIT:
            formatter = Formatter(read, arguments[1])
            self._printed.append(formatter.format(read_string(read, arguments[0])))
            self._printed_size += len(self._printed[-1])
            result = formatter.count
        elif call.name == "malloc" and memory.heap_bytes + arguments[0] <= _HEAP_BYTES:
            memory.heap_bytes += arguments[0]
            result = memory.map(np.zeros(arguments[0], np.uint8), _HEAP_NAME)
        elif call.name == "free" and arguments[0]:
            buffer = memory.buffers.get(arguments[0] >> WINDOW_BITS)
            if buffer is None or (buffer.name, buffer.address) != (_HEAP_NAME, arguments[0]):
                return FaultKind.OUT_OF_BOUNDS, f"free of {arguments[0]:#x}, which is not {_HEAP_NAME}"
            memory.heap_bytes -= buffer.data.size
            memory.unmap(buffer.address)
        elif call.name not in ("vprintf", "malloc", "free"):
            return FaultKind.TRAP, call.name
        if call.result is not None:
            frame[call.result : call.result + 8] = np.array([result], np.uint64).view(np.uint8)
        return None

    def _read(self, thread: int, address: int, size: int) -> bytes:
        window, offset = divmod(address, 1 << WINDOW_BITS)
        if window == LOCAL_WINDOW:
            data, start = self._device.current.local[thread], offset - state.LOCAL_BIAS
        elif window == SHARED_WINDOW:
            shared = self._device.current.shared
            data = shared[thread * len(shared) // len(self._device.current.local)]
            start = offset % (1 << state.SEGMENT_BITS) - state.SEGMENT_BIAS
        elif buffer := self._device.buffers.get(window):
            data, start = buffer.data, address - buffer.address
        else:
            return b""
        return data[start : start + size].tobytes() if start >= 0 else b""


def read_string(read: Reader, address: int) -> str:
    return read(address, _LONGEST_STRING).partition(b"\0")[0].decode(errors="replace")


class Formatter:
    """Formats one call. Its arguments lie in memory, each aligned to its size."""

    def __init__(self, read: Reader, arguments: int) -> None:
        self.count = 0
        self._read, self._next = read, arguments

    def format(self, template: str) -> str:
        return _SPECIFIER.sub(self._convert, template)

    def _take(self, code: str) -> int:
        size = struct.calcsize(code)
        address = self._next + -self._next % size
        self._next, self.count = address + size, self.count + 1
        return struct.unpack(code, self._read(address, size).ljust(size, b"\0"))[0]

    def _amount(self, text: str) -> int:
        """A width or a precision, which `*` takes from the arguments."""
        amount = self._take("<i") if text == "*" else int(text or 0)
        return max(-_LONGEST_STRING, min(amount, _LONGEST_STRING))

    def _convert(self, match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        spec = f"%{flags}"
        if width:
            spec += str(self._amount(width) or "")
        if precision is not None and (digits := self._amount(precision)) >= 0:
            spec += f".{digits}"
        if kind in "eEfFgGaA":
            return _sprintf(spec + kind, ctypes.c_double(self._take("<d")))
        if kind == "s":
            address = self._take("<Q")
            return _sprintf(spec + kind, read_string(self._read, address).encode() if address else None)
        if kind == "p":
            return _sprintf(spec + kind, ctypes.c_void_p(self._take("<Q")))
        if kind == "c" or length in (None, "h", "hh"):
            return _sprintf(spec + (length or "") * (kind != "c") + kind, self._take("<i"))
        return _sprintf(f"{spec}ll{kind}", ctypes.c_longlong(self._take("<q")))


def _sprintf(spec: str, value: object) -> str:
    """CUDA too leaves the formatting to the host's C library."""
    text = ctypes.create_string_buffer(_LONGEST_STRING)
    size = _LIBC.snprintf(text, ctypes.c_size_t(len(text)), spec.encode(), value)
    return text.raw[: min(max(size, 0), len(text) - 1)].decode(errors="replace")

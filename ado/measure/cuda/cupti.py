"""When a call's work started and ended on the GPU, by CUPTI's activity records.

cupti-python has a release line for each CUDA major, and would pin libraries that PyTorch pins too.
The few fields read here have had the same offsets in every version of these records.
"""

import ctypes
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

from ado.system.errors import AdoError, WrongResult
from ado.toolchain.toolkit import INSTALL_HINT, cuda_major, cupti_library

_MEMCPY, _MEMSET, _KERNEL = 1, 2, 10  # the last is CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
_START = 16  # and the end follows
_CORRELATION = {_MEMCPY: 44, _MEMSET: 44, _KERNEL: 92}
_NAME = 104
_FORCED = 1
_BUFFER_BYTES = 1 << 16
_SLACK_NS = 2000  # between the clocks of the GPU's engines
_FIX = "make that stream wait for the default stream at the start, and the default stream for it at the end"

_Request = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Complete = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class NoCupti(AdoError):
    pass


class Activity(NamedTuple):
    order: int  # of the host's calls
    start_ns: int
    end_ns: int
    kernel: str | None  # its symbol; None for a copy or a fill

    @property
    def is_mark(self) -> bool:
        return self.kernel == "ado_mark"


def busy_us(activities: Iterable[Activity]) -> float:
    """Overlap counts once."""
    total = reach = 0
    for start, end in sorted((found.start_ns, found.end_ns) for found in activities):
        total, reach = total + max(0, end - max(start, reach)), max(reach, end)
    return total / 1e3


class Tracer:
    def __init__(self) -> None:
        path = cupti_library(cuda_major() or 0)
        if path is None:
            raise NoCupti(f"CUPTI was not found; {INSTALL_HINT}")
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise NoCupti(f"CUPTI cannot be loaded: {error}") from None
        self._buffers: dict[int, Any] = {}
        self._activities: list[Activity] = []
        self.work: list[Activity] = []  # of the last call whose span was asked for
        self._callbacks = _Request(self._lend), _Complete(self._read)
        self._do("cuptiActivityRegisterCallbacks", *self._callbacks)
        with self.tracing():
            pass

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """It slows kernels of many blocks, so other timings are taken outside."""
        for kind in _CORRELATION:
            self._do("cuptiActivityEnable", kind)
        try:
            yield
        finally:
            for kind in _CORRELATION:
                self._library.cuptiActivityDisable(kind)
            self._take()

    def span_us(self) -> float | None:
        """Of all that was queued between the last call's two marks, on any stream. The GPU must be idle."""
        activities = sorted(self._take())
        marks = [activity for activity in activities if activity.is_mark]
        work = [found for found in activities if marks and marks[0].order < found.order < marks[-1].order]
        self.work = work
        if not work or not all(0 < found.start_ns <= found.end_ns for found in (*marks, *work)):
            return None
        start, end = min(found.start_ns for found in work), max(found.end_ns for found in work)
        if start < marks[0].start_ns - _SLACK_NS:
            raise WrongResult(f"work on a side stream begins before timing starts; {_FIX}")
        if (late_ns := end - marks[-1].end_ns) > _SLACK_NS:
            raise WrongResult(
                f"work on a side stream goes on {late_ns / 1e3:,.0f} µs after timing ends; {_FIX}"
            )
        return max(end - start, 1) / 1e3

    def _take(self) -> list[Activity]:
        self._library.cuptiActivityFlushAll(_FORCED)
        taken, self._activities = self._activities, []
        return taken

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = (ctypes.c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    def _read(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        record = c_void_p()
        while not self._library.cuptiActivityGetNextRecord(c_void_p(address), c_size_t(used), byref(record)):
            at = record.value or 0
            if (kind := c_uint32.from_address(at).value) in _CORRELATION:
                order = c_uint32.from_address(at + _CORRELATION[kind]).value
                start, end = struct.unpack("2Q", ctypes.string_at(at + _START, 16))
                name = ctypes.c_char_p.from_address(at + _NAME).value if kind == _KERNEL else None
                self._activities.append(Activity(order, start, end, name.decode() if name else None))
        del self._buffers[address]

    def _do(self, function: str, *args: Any) -> None:
        if status := getattr(self._library, function)(*args):
            text = ctypes.c_char_p()
            self._library.cuptiGetResultString(status, byref(text))
            raise NoCupti(f"CUPTI does not work here ({(text.value or b'').decode() or status})")

"""Catch a function whose work escapes the timed stream, and would seem to take no time."""

import time
from collections.abc import Callable

import numpy as np

from ado.measure.cuda import driver
from ado.measure.cuda.gate import Gate
from ado.measure.cuda.work import Work
from ado.system.errors import WrongResult

_WATCHED_BYTES = 1 << 16  # at the start of each buffer, which the first blocks write
_HEAD_START_S = 0.02
_TRIES = 5  # noise only adds time, so the least of several counts
_PATIENCE_S = 0.5  # for more tries: a display or a virtual machine can delay many in a row
_SLACK_US = 20.0
_SLACK_SHARE = 0.05
_FIX = "make that stream wait for the default stream at the start, and the default stream for it at the end"


def check_streams(work: Work, gate: Gate, is_shared: bool) -> None:
    if name := _written_early(work, gate):
        raise WrongResult(f"it writes {name} on a side stream before timing starts; {_FIX}")
    if is_shared:
        return  # another process's turns on the GPU would look like this one's late work
    idle = min(_times(lambda: None)[1] for _ in range(_TRIES))
    tries, deadline = 0, time.monotonic() + _PATIENCE_S
    while tries < _TRIES or time.monotonic() < deadline:
        tries += 1
        work.buffers.queue_reset()
        timed, after = _times(work.call)
        if after - idle <= _SLACK_US + _SLACK_SHARE * timed:
            return
    raise WrongResult(f"work on a side stream goes on {after - idle:,.0f} µs after timing ends; {_FIX}")


def _written_early(work: Work, gate: Gate) -> str | None:
    """Queue a copy of each buffer ahead of the call. Work in the stream's order cannot be in that copy."""
    buffers = work.buffers
    sizes = {name: min(s.nbytes, _WATCHED_BYTES) for name, s in buffers.specs.items() if s.role != "input"}
    copies = {name: driver.allocate_pinned(size) for name, size in sizes.items()}
    buffers.restore()
    with gate.closed():
        for name, copy in copies.items():
            driver.copy(copy.ctypes.data, buffers.addresses[name], copy.size)
        work.call()
        time.sleep(_HEAD_START_S)
    driver.synchronize()
    for name, copy in copies.items():
        if not np.array_equal(copy, buffers.initial[name].reshape(-1).view(np.uint8)[: copy.size]):
            return name
    return None


def _times(call: Callable[[], object]) -> tuple[float, float]:
    """How long the stream works, and how much longer the whole device does."""
    start, end, idle = (driver.new_event() for _ in range(3))
    start.record()
    call()
    end.record()
    driver.synchronize()
    idle.record()
    idle.synchronize()
    return driver.elapsed_us(start, end), driver.elapsed_us(end, idle)

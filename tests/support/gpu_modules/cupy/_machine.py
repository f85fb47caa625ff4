"""One made-up GPU: streams that hold work back as CUDA's do, and a clock that only calls advance.

A call costs the host CALL_US. An event takes EVENT_US, and a kernel KERNEL_US plus a nanosecond a thread.
"""

import ctypes
import itertools
import json
import math
import os
import weakref
from collections import deque
from functools import cache
from pathlib import Path

import numpy as np

from ado.emulator import Memory

CALL_US = 50.0
KERNEL_US = 2.0
EVENT_US = 1.0
BYTES_PER_US = 1e4
MEMCPY, MEMSET = 1, 2

memory = Memory()
memory._next_window = 128  # above every address of the host's
streams = []
now_us = 0.0
fault = None
has_context = False
tracing = set()  # CUPTI's kinds
activities = []
_calls = itertools.count(1)
_allocations = {}


def state():
    found = _parsed(os.environ["FAKE_GPU"])
    assert found["owner"] != os.getpid(), "the main process must not start CUDA"
    return found


_parsed = cache(json.loads)


def visible():
    """Physical indices."""
    count = len(state()["gpus"])
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [int(word) for word in listed.split(",") if word.isdigit() and int(word) < count]


def log(*call):
    with Path(state()["log"]).open("a") as file:
        file.write(json.dumps(call) + "\n")


def bytes_at(address, size):
    if address >> 40 in memory.buffers:
        return memory.view(address, size)
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


pinned = {}  # the emulator's address of each pinned allocation, by the host's


class Queue:
    """An operation returns its duration, or None while it must wait for the host."""

    def __init__(self):
        self.pending = deque()
        self.time_us = 0.0
        self.captured = None
        streams.append(self)

    def add(self, operation, traced_as=None):
        global now_us
        if self.captured is not None:
            self.captured.append(operation)
            return
        advance()
        now_us += CALL_US
        self.pending.append(_traced(operation, traced_as) if traced_as and tracing else operation)
        advance()

    def drain(self, forced):
        while self.pending:
            self.time_us = max(self.time_us, now_us)
            duration = self.pending[0](self, forced)
            if duration is None:
                return
            self.time_us += duration
            self.pending.popleft()


def _traced(operation, name):
    order = next(_calls)

    def traced(queue, forced):
        if (duration := operation(queue, forced)) is not None:
            activities.append((name, order, queue.time_us, queue.time_us + duration))
        return duration

    return traced


class Allocation:
    """As in a pool, queued work may still use the memory after its last pointer has gone."""

    def __init__(self, address):
        _allocations[address] = weakref.ref(self)


def free_unused():
    """Returns the bytes that are still in use."""
    for address in [address for address, owner in _allocations.items() if owner() is None]:
        memory.unmap(address)
        del _allocations[address]
    return sum(memory.view(address).size for address in _allocations)


def advance():
    for queue in streams:
        queue.drain(forced=False)


def wait(queues):
    global now_us
    advance()
    for queue in queues:
        assert queue.captured is None, "a stream that is being captured cannot be waited for"
        queue.drain(forced=True)
        now_us = max(now_us, queue.time_us)
    if fault:
        raise fault


def kernel_us(grid, block):
    return KERNEL_US + math.prod(grid) * math.prod(block) / 1e3

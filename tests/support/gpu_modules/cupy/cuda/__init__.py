import contextlib
import functools
import importlib
from pathlib import Path

import numpy as np

from ado import emulator
from cupy import _machine
from cupy.cuda import driver, memory, runtime

__all__ = ["driver", "memory", "runtime"]


def __getattr__(name):
    if name != "cublas":
        raise AttributeError(name)
    if _machine.state().get("no_cublas"):
        raise ImportError('Failure finding "libcublasLt.so.12"')
    return importlib.import_module("cupy.cuda.cublas")


class MemoryPointer:
    def __init__(self, mem, offset):
        self.ptr, self.allocation = mem + offset, None

    def __add__(self, offset):
        moved = MemoryPointer(self.ptr, offset)
        moved.allocation = self.allocation
        return moved


def alloc(size):
    if _machine.state().get("memory_taken"):
        raise memory.OutOfMemoryError(size, 0)
    pointer = MemoryPointer(_machine.memory.map(np.full(size, 0x5A, np.uint8)), 0)
    pointer.allocation = _machine.Allocation(pointer.ptr)
    return pointer


class MemoryPool:
    def malloc(self, size):
        return alloc(size)

    def total_bytes(self):
        return 0

    def free_all_blocks(self, stream=None):
        _machine.log("allocated", _machine.free_unused())


def set_allocator(allocator=None):
    pass


def using_allocator(allocator=None):
    return contextlib.nullcontext()


class Module:
    def load_file(self, filename):
        cubin = Path(filename)
        assert cubin.read_bytes().startswith(b"\x7fELF")
        # The emulator runs the PTX that the cubin was assembled from.
        ptx = cubin.with_name(cubin.name.partition(".")[0] + ".ptx").read_text()
        self.emulated, self.functions = emulator.Module(ptx, _machine.memory), {}

    def get_function(self, name):
        if name not in self.functions:
            self.functions[name] = Function(self, name)
        return self.functions[name]


class Function:
    def __init__(self, module, funcname):
        self.name, self.emulated, self.ptr = funcname, module.emulated, id(self)
        driver._limits[self.ptr] = 48 * 1024

    def __call__(self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False):
        assert type(grid) is type(block) is type(args) is tuple
        if shared_mem > driver._limits[self.ptr]:
            raise driver.CUDADriverError(1)
        raw = [_raw(arg) for arg in args]
        _machine.log("launch", self.name, grid, block, shared_mem)

        def operation(queue, forced):
            if self.name == "ado_hold":
                return self._hold(raw, forced)
            if self.name == "ado_watch":
                lost_ns = int.from_bytes(raw[1], "little") * _machine.state().get("others_share", 0)
                _machine.bytes_at(int.from_bytes(raw[0], "little"), 8).view(np.uint64)[0] = lost_ns
            elif self.name not in ("ado_mark", _machine.state().get("inert")):
                options = emulator.Options(count=False, check_races=False)
                if self._kernel.launch(grid, block, raw, shared_mem, options).fault:
                    _machine.fault = runtime.CUDARuntimeError(700)
            return _machine.kernel_us(grid, block)

        get_current_stream().queue.add(operation, traced_as=self.name)

    @functools.cached_property
    def _kernel(self):
        return self.emulated.kernel(self.name)

    def _hold(self, raw, forced):
        """The emulator cannot run beside the host, so a spin starts only once its outcome is settled."""
        host = int.from_bytes(raw[0], "little")
        if not (_machine.bytes_at(host, 4).any() or forced):
            return None
        arguments = [np.uint64(_machine.pinned[host]), np.uint64(1000)]
        assert self._kernel.launch((1,), (1,), arguments, 0, emulator.Options(count=False)).fault is None
        return _machine.KERNEL_US


def _raw(arg):
    if hasattr(arg, "__dlpack__") and not isinstance(arg, np.ndarray):
        return np.uint64(arg.data.ptr).tobytes()
    if isinstance(arg, np.ndarray) and arg.size != 1:
        raise TypeError("Only numpy.ndarrays of size one can be passed by value.")
    return np.asarray(arg).tobytes()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        # A blocking stream is ordered with the default one, so here it is the default one.
        self.queue = _machine.Queue() if null or non_blocking else _current[0].queue
        self.ptr = _machine.streams.index(self.queue)

    def __enter__(self):
        _current.append(self)
        return self

    def __exit__(self, *args):
        _current.pop()

    def use(self):
        _current[-1] = self

    def synchronize(self):
        _machine.wait([self.queue])

    def wait_event(self, event):
        def operation(queue, forced):
            if event.time_us is None:
                return None
            return max(0.0, event.time_us - queue.time_us)

        self.queue.add(operation)

    def begin_capture(self, mode=None):
        if self.ptr == 0:
            raise runtime.CUDARuntimeError(900)
        self.queue.captured = []

    def end_capture(self):
        graph = Graph()
        graph.operations, self.queue.captured = self.queue.captured, None
        return graph


Stream.null = Stream(null=True)
_current = [Stream.null]


def get_current_stream(device_id=-1):
    return _current[-1]


class Graph:
    def upload(self, stream=None):
        pass

    def launch(self, stream=None):
        _machine.log("graph", len(self.operations))
        (stream or get_current_stream()).queue.add(
            lambda queue, forced: sum(operation(queue, forced) for operation in self.operations), "graph"
        )


class Event:
    def __init__(self):
        self.time_us = None

    def record(self, stream=None):
        def operation(queue, forced):
            self.time_us = queue.time_us
            return _machine.EVENT_US

        self.time_us, self.queue = None, (stream or get_current_stream()).queue
        self.queue.add(operation)

    def synchronize(self):
        _machine.wait([self.queue])


def get_elapsed_time(start_event, end_event):
    if start_event.time_us is None or end_event.time_us is None:
        raise runtime.CUDARuntimeError(600)
    return (end_event.time_us - start_event.time_us) / 1e3

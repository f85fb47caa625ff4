"""The part of CuPy that ado uses, with CuPy's signatures and its refusals, on the emulator."""

import math
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest
from cupy import _libraries, _machine, cuda

_libraries.install()


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.size = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.data = memptr or cuda.alloc(self.nbytes)
        self.strides = np.empty(self.shape, self.dtype).strides
        self.flags = SimpleNamespace(c_contiguous=True, f_contiguous=len(shape) < 2)

    def get(self, stream=None, order="C", out=None, blocking=True):
        cuda.get_current_stream().synchronize()
        return _machine.bytes_at(self.data.ptr, self.nbytes).view(self.dtype).reshape(self.shape).copy()

    def set(self, arr, stream=None):
        cuda.get_current_stream().synchronize()
        _machine.bytes_at(self.data.ptr, self.nbytes)[:] = arr.reshape(-1).view(np.uint8)

    def copy(self, order="C"):
        (copy := ndarray(self.shape, self.dtype)).set(self.get())
        return copy

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self

    def __dlpack_device__(self):
        return (2, 0)


def from_dlpack(array, *, device=None, copy=None):
    kind, _ = array.__dlpack_device__()
    if kind not in (2, 13):  # device and managed memory; not even pinned memory passes
        raise TypeError(f"Unsupported array type: {kind}")
    return array.__dlpack__(stream=1, max_version=(1, 0), copy=copy)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    interface = a.__cuda_array_interface__
    return ndarray(interface["shape"], interface["typestr"], cuda.MemoryPointer(interface["data"][0], 0))


def get_default_memory_pool():
    return cuda.MemoryPool()


class RawKernel:
    def __init__(self, code, name):
        source = Path(tempfile.gettempdir(), f"ado-raw-kernel-{os.getpid()}.cu")
        source.write_text(code)
        module = cuda.Module()
        module.load_file(str(build(BuildRequest(source, "sm_80", (name,))).cubin_path))
        self.kernel = module.get_function(name)
        source.unlink()

    def __call__(self, grid, block, args, *, shared_mem=0):
        self.kernel(grid, block, args, shared_mem)

"""Every call that the runner makes to CuPy. Nothing else here needs a GPU in order to run.

Work goes on the default stream, which is where CuPy, PyTorch and Triton put theirs.
"""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from math import prod
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ado.emulator.tensor_map import ELEMENTS, MAP_BYTES, SWIZZLES, TensorMap
from ado.hardware.architectures import MAX_STATIC_SHARED, PORTABLE_CLUSTER
from ado.measure.launches.prepare import Prepared
from ado.system.errors import VariantError
from ado.toolchain.program import Program

Memory = Any  # cupy.cuda.MemoryPointer: it has `ptr`, takes `+ bytes`, and keeps its allocation alive
Event = Any
Array = Any
Module = Any

_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14  # a CUfunction_attribute that CuPy has no name for
_ACCESS_POLICY_WINDOW = 1  # a CUstreamAttrID
_NO_INTERLEAVE, _L2_PROMOTION_128B = 0, 2
_NO_MEMORY = "the GPU's memory ran out; see what else uses it with nvidia-smi"
_OLD_DRIVER = "the driver may be older than the nvcc that compiled it"
_HINTS = {
    2: _NO_MEMORY,
    46: "another process holds the GPU in exclusive mode",
    200: _OLD_DRIVER,
    209: _OLD_DRIVER,
    702: "the display's watchdog stopped the kernel",
}


@contextmanager
def explained() -> Iterator[None]:
    """The runtime's and the driver's errors share their numbers."""
    try:
        yield
    except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
        hint = _HINTS.get(error.status)
        raise VariantError(f"{error}; {hint}" if hint else str(error)) from None
    except cupy.cuda.memory.OutOfMemoryError as error:  # the pool's own, in place of the runtime's
        raise VariantError(f"{str(error).rstrip('.')}; {_NO_MEMORY}") from None


def properties() -> list[dict[str, Any]]:
    """Of each visible GPU. This opens no context, so it disturbs nobody's measurement."""
    return [
        {**runtime.getDeviceProperties(index), "pci_bus_id": runtime.deviceGetPCIBusId(index)}
        for index in range(runtime.getDeviceCount())
    ]


def cuda_version() -> int:
    """The newest CUDA that the driver supports, as 12080 for 12.8; 0 with no driver."""
    return int(runtime.driverGetVersion())


def select(index: int) -> None:
    runtime.setDevice(index)
    runtime.free(0)  # opens the context


def synchronize() -> None:
    """Wait for every stream."""
    runtime.deviceSynchronize()


def allocate(nbytes: int) -> Memory:
    return _pool().malloc(nbytes)


def own_memory() -> AbstractContextManager[None]:
    """CuPy's arrays come from ado's pool inside, so that a variant is never handed what they held."""
    return cupy.cuda.using_allocator(_pool().malloc)


def release_memory() -> None:
    _pool().free_all_blocks()


def tidy_up(most_bytes: int) -> None:
    """Undo a variant's choice of stream and allocator, and leave the memory to other processes."""
    gc.collect()
    cupy.cuda.Stream.null.use()
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
    cupy.get_default_memory_pool().free_all_blocks()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.set_stream(torch.cuda.default_stream())
        if torch.cuda.memory_reserved() > most_bytes:
            torch.cuda.empty_cache()
    if _pool().total_bytes() > most_bytes:
        release_memory()


def forget_persisting() -> None:
    """Lines that were marked to persist in L2 would outlast a flush. Older GPUs have none, and refuse."""
    _libcuda().cuStreamSetAttribute(ctypes.c_void_p(_stream().ptr), _ACCESS_POLICY_WINDOW, bytes(64))
    _libcuda().cuCtxResetPersistingL2Cache()


def allocate_pinned(nbytes: int) -> np.ndarray:
    """Host memory that the GPU sees at the same address. It lasts as long as the worker."""
    address = runtime.hostAlloc(nbytes, runtime.hostAllocMapped)
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


def copy(target: int, source: int, nbytes: int) -> None:
    """Queue a copy between any two addresses, the host's or the device's."""
    runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, _stream().ptr)


def fill(target: int, byte: int, nbytes: int) -> None:
    runtime.memsetAsync(target, byte, nbytes, _stream().ptr)


def as_array(memory: Memory, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    return cupy.ndarray(shape, dtype, memptr=memory)


def borrow(address: int, nbytes: int, owner: object) -> Memory:
    """Another library's memory, which `owner` keeps alive."""
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, nbytes, owner), 0)


def device_view(value: Any) -> Array:
    """Any library's array on the GPU as CuPy's, without a copy."""
    if isinstance(value, cupy.ndarray):
        return value
    return cupy.from_dlpack(value) if hasattr(value, "__dlpack_device__") else cupy.asarray(value)


def load(program: Program) -> Module:
    """RawModule would keep one for each path for good, with its __device__ variables."""
    module = cupy.cuda.Module()
    module.load_file(str(program.cubin_path))
    return module


def by_value(raw: bytes) -> np.ndarray:
    """CuPy passes the bytes of a NumPy array of one element, whatever its type."""
    return np.frombuffer(raw, f"V{len(raw)}").copy()


def launcher(module: Module, step: Prepared, addresses: Mapping[str, int]) -> Callable[[], None]:
    launch, kernel, attributes = step.launch, step.kernel, cupy.cuda.driver
    function = module.get_function(kernel.symbol)
    if kernel.resources.shared_bytes + launch.shared_bytes > MAX_STATIC_SHARED:
        # The attribute is the function's, and another launch of it may have needed more.
        limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        needed = max(launch.shared_bytes, attributes.funcGetAttribute(limit, function.ptr))
        attributes.funcSetAttribute(function.ptr, limit, needed)
    if prod(kernel.required_cluster or ()) > PORTABLE_CLUSTER:
        attributes.funcSetAttribute(function.ptr, _NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    arguments = tuple(by_value(raw) for raw in step.arguments(addresses, encode_tiled))
    options = {"shared_mem": launch.shared_bytes, "enable_cooperative_groups": kernel.cooperative}
    return partial(function, launch.grid, launch.block, arguments, **options)


def encode_tiled(tensor_map: TensorMap) -> bytes:
    rank = len(tensor_map.shape)
    room = ctypes.create_string_buffer(2 * MAP_BYTES)
    start = -ctypes.addressof(room) % MAP_BYTES  # the driver wants it aligned
    status = _libcuda().cuTensorMapEncodeTiled(
        ctypes.c_void_p(ctypes.addressof(room) + start),
        ELEMENTS.index(tensor_map.element),
        rank,
        ctypes.c_void_p(tensor_map.address),
        (ctypes.c_uint64 * rank)(*tensor_map.shape),
        (ctypes.c_uint64 * rank)(*tensor_map.strides),
        (ctypes.c_uint32 * rank)(*tensor_map.box),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NO_INTERLEAVE,
        SWIZZLES.index(tensor_map.swizzle),
        _L2_PROMOTION_128B,
        int(tensor_map.nan_fill),
    )
    if status:
        box = list(tensor_map.box[::-1])
        raise VariantError(f"the driver refuses the tensor map with the box {box}, with its error {status}")
    return room.raw[start : start + MAP_BYTES]


def capture(work: Callable[[], Any]) -> Callable[[], Any]:
    """A call that replays the work as a graph, and returns what the work did while it was captured."""
    # The default stream cannot be captured.
    with cupy.cuda.Stream(non_blocking=True) as stream, _for_pytorch(stream):
        # Once for real, so that it has loaded its code and filled this stream's memory pool.
        work()
        synchronize()
        stream.begin_capture()
        returned = work()
        graph = stream.end_capture()
    graph.upload()
    synchronize()
    # The graph still uses the work's code, and the temporaries in that stream's pool.
    return partial(_replay, graph, returned, (work, stream))


def _for_pytorch(stream: Any) -> AbstractContextManager[None]:
    torch = sys.modules.get("torch")
    is_used = torch and torch.cuda.is_initialized()
    return torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)) if torch and is_used else nullcontext()


def _replay(graph: Any, returned: Any, keep_alive: object) -> Any:
    graph.launch()
    return returned


def new_event() -> Event:
    """It has `record()` and `synchronize()`."""
    return cupy.cuda.Event()


def elapsed_us(start: Event, end: Event) -> float:
    return 1e3 * float(cupy.cuda.get_elapsed_time(start, end))


@contextmanager
def profiled() -> Iterator[None]:
    synchronize()
    runtime.profilerStart()
    yield
    synchronize()
    runtime.profilerStop()


def _stream() -> Any:
    return cupy.cuda.get_current_stream()


@cache
def _pool() -> Any:
    return cupy.cuda.MemoryPool()


@cache
def _libcuda() -> ctypes.CDLL:
    """For the calls that CuPy lacks."""
    return ctypes.CDLL("libcuda.so.1")

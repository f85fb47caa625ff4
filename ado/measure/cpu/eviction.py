"""Empty the CPU's caches of a job's buffers, for cold samples."""

import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

_LINE = 64


def evictor(arrays: list[np.ndarray], sweep_bytes: int) -> Callable[[], None]:
    """Flush the buffers' own lines where the CPU can: that is exact, and reaches every core's caches."""
    can_flush = platform.machine() == "x86_64" and binding.get_host_cpu_features().get("clflushopt")
    # Past a few times the caches' size, reading other data is quicker.
    is_small = sum(array.nbytes for array in arrays) < 4 * sweep_bytes
    if can_flush and is_small and not numba.config.CPU_NAME:
        views = [array.reshape(-1).view(np.uint8) for array in arrays]

        def flush() -> None:
            for view in views:
                _flush(view)

        return flush
    other = np.ones(sweep_bytes, np.uint8)
    return lambda: _sweep(other)


@intrinsic
def _x86(context: Any, name: Any, address: Any) -> Any:
    """Call the LLVM intrinsic `llvm.x86.<name>`, with the address unless it is None."""
    if not isinstance(name, numba.types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = [] if address is numba.none else [builder.inttoptr(args[1], cgutils.voidptr_t)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name.literal_value}")
        builder.call(function, operands)

    return numba.void(name, address), generate


@numba.njit(cache=True)
def _flush(data: np.ndarray) -> None:
    start = np.int64(data.ctypes.data)
    for offset in range(0, data.size, _LINE):
        _x86("clflushopt", start + offset)
    _x86("sse2.mfence", None)


@numba.njit(cache=True, parallel=True)
def _sweep(data: np.ndarray) -> None:
    """Read with every thread, so that each core's private caches are emptied too."""
    total = 0
    for line in numba.prange(data.size // _LINE):
        total += data[line * _LINE]
    data[0] = total & 1

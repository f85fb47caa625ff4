"""cuBLAS's geam, which adds two matrices and may transpose either."""

from typing import Any

import cupy
import numpy as np


def transpose(a: Any, b: Any, n: int) -> None:
    cublas = cupy.cuda.cublas
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    # b = 1 * transposed(a) + 0 * b, and with that 0, b is not read.
    cublas.sgeam(
        cupy.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, n, n,
        one.ctypes.data, a.data.ptr, n, zero.ctypes.data, b.data.ptr, n, b.data.ptr, n,
    )  # fmt: skip

"""References, and variants that call libraries."""

from typing import Any

import numpy as np


def add(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return x + z


def copy(x: np.ndarray) -> np.ndarray:
    return x


def product(a: np.ndarray, b: np.ndarray, K: int) -> np.ndarray:
    return a[:K].T.astype(np.float64) @ b[:K].astype(np.float64)


def torch_add(x: Any, z: Any, y: Any) -> None:
    import torch

    torch.add(torch.from_dlpack(x), torch.from_dlpack(z), out=torch.from_dlpack(y))


def cublas_product(a: Any, b: Any, c: Any, n: int, K: int) -> None:
    import cupy

    cublas, half = cupy.cuda.cublas, cupy.cuda.runtime.CUDA_R_16F
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T, n, n, K,
        one.ctypes.data, b.data.ptr, half, n, a.data.ptr, half, n, zero.ctypes.data, c.data.ptr, half, n,
        cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip

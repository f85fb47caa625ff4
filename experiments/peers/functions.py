"""Peers that solve an easier problem than the kernel that they are held against, and their references."""

from typing import Any

import numpy as np


def same(x: np.ndarray) -> np.ndarray:
    return x.copy()


def memcpy(x: Any, y: Any) -> None:
    from cupy.cuda import runtime

    runtime.memcpyAsync(y.data.ptr, x.data.ptr, x.nbytes, runtime.memcpyDefault, 0)


def dot_products(query: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors.astype(np.float64) @ query.astype(np.float64)


def gemv(query: Any, vectors: Any, scores: Any) -> None:
    import torch

    torch.mv(torch.from_dlpack(vectors), torch.from_dlpack(query), out=torch.from_dlpack(scores))


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float64) @ b.astype(np.float64)


def gemm_ex(a: Any, b: Any, c: Any, m: int, n: int, k: int) -> None:
    """fp16 inputs and an fp32 result, which `a @ b` cannot give."""
    import cupy

    cublas, half, single = cupy.cuda.cublas, cupy.cuda.runtime.CUDA_R_16F, cupy.cuda.runtime.CUDA_R_32F
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    # cuBLAS is column-major, so it is asked for cᵀ = bᵀ aᵀ.
    cublas.gemmEx(
        cupy.cuda.Device().cublas_handle, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, n, m, k,
        one.ctypes.data, b.data.ptr, half, n, a.data.ptr, half, k, zero.ctypes.data, c.data.ptr, single, n,
        cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip

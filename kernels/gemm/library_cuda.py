"""cuBLAS as the yardstick: its product, then one pass for the bias and relu.

cuBLAS is called directly, since `a @ b` gives fp16 for fp16 and takes TF32 from the environment.
"""

import weakref
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ado.system.errors import Skipped

_BLOCK = 256
_EPILOGUE = """
extern "C" __global__ void bias_relu(const float* bias, float* c, long long m, int n) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= n) return;
  for (long long row = blockIdx.y; row < m; row += gridDim.y)
    c[row * n + column] = fmaxf(c[row * n + column] + bias[column], 0.0f);
}
"""
_MOST_ROWS = 1024  # of blocks: enough to fill any GPU, and each thread has several elements


def fp32(
    a: cupy.ndarray, b: cupy.ndarray, bias: cupy.ndarray, c: cupy.ndarray, m: int, n: int, k: int
) -> None:
    """TF32 is off: CUBLAS_COMPUTE_32F in the default math mode keeps every bit of the inputs."""
    _multiply(a, b, c, m, n, k, runtime.CUDA_R_32F)
    _bias_relu(bias, c, m, n)


def fp16(
    a: cupy.ndarray, b: cupy.ndarray, bias: cupy.ndarray, c: cupy.ndarray, m: int, n: int, k: int
) -> None:
    """fp16 inputs on the tensor cores, with fp32 sums and output."""
    _multiply(a, b, c, m, n, k, runtime.CUDA_R_16F)
    _bias_relu(bias, c, m, n)


def _multiply(a: cupy.ndarray, b: cupy.ndarray, c: cupy.ndarray, m: int, n: int, k: int, inputs: int) -> None:
    cublas, handle = _cublas()
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    # cuBLAS is column-major, so it sees each matrix transposed, and is asked for cᵀ = bᵀ aᵀ.
    cublas.gemmEx(
        handle, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, n, m, k,
        one.ctypes.data, b.data.ptr, inputs, n, a.data.ptr, inputs, k,
        zero.ctypes.data, c.data.ptr, runtime.CUDA_R_32F, n,
        cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip


def _bias_relu(bias: cupy.ndarray, c: cupy.ndarray, m: int, n: int) -> None:
    grid = (-(-n // _BLOCK), min(m, _MOST_ROWS))
    _epilogue()(grid, (_BLOCK,), (bias, c, np.int64(m), np.int32(n)))


@cache
def _epilogue() -> Any:
    return cupy.RawKernel(_EPILOGUE, "bias_relu")


@cache
def _cublas() -> tuple[Any, int]:
    try:
        cublas = cupy.cuda.cublas
    except ImportError:
        raise Skipped(
            "cuBLAS is not installed: pip install nvidia-cublas-cu12, or ado's extra `cublas`"
        ) from None
    # A handle of its own starts in the default math mode, whatever other code did with CuPy's.
    handle = cublas.create()
    weakref.finalize(_cublas, cublas.destroy, handle)  # this file is loaded anew for each run
    return cublas, handle

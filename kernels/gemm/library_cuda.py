"""cuBLASLt as the yardstick, with the bias and relu fused into its product. CuPy has no binding for it."""

import ctypes
import weakref
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache

import cupy
from cupy.cuda import runtime

from ado.system.errors import Skipped

_COMPUTE_32F = 68  # keeps every bit of fp32 inputs, so TF32 is off
_EPILOGUE, _BIAS_POINTER = 7, 8  # attributes of an operation
_RELU_BIAS = 6
_MAX_WORKSPACE_BYTES = 1  # an attribute of a preference
_WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends for Hopper
_HEURISTIC_WORDS = 12  # a cublasLtMatmulHeuristicResult_t, which begins with its algorithm


def gemm(
    a: cupy.ndarray, b: cupy.ndarray, bias: cupy.ndarray, c: cupy.ndarray, m: int, n: int, k: int
) -> None:
    """fp32 or fp16 inputs, with fp32 sums and output."""
    _plan(m, n, k, runtime.CUDA_R_16F if a.dtype.itemsize == 2 else runtime.CUDA_R_32F).run(a, b, bias, c)


class _Plan:
    def __init__(self, m: int, n: int, k: int, inputs: int) -> None:
        self.handle = self._create("cublasLt")
        self.operation = self._create("cublasLtMatmulDesc", _COMPUTE_32F, runtime.CUDA_R_32F)
        _set("cublasLtMatmulDesc", self.operation, _EPILOGUE, c_int(_RELU_BIAS))
        # cuBLAS is column-major, so it sees each matrix transposed, and is asked for cᵀ = bᵀ aᵀ.
        self.b, self.a, self.c = (
            self._create("cublasLtMatrixLayout", dtype, *map(c_int64, (rows, columns, rows)))
            for dtype, rows, columns in ((inputs, n, k), (inputs, k, m), (runtime.CUDA_R_32F, n, m))
        )
        self.workspace = cupy.ndarray((_WORKSPACE_BYTES,), "uint8")
        preference = self._create("cublasLtMatmulPreference")
        _set("cublasLtMatmulPreference", preference, _MAX_WORKSPACE_BYTES, c_size_t(_WORKSPACE_BYTES))
        self.algorithm, found = (c_int64 * _HEURISTIC_WORDS)(), c_int()
        _call(
            "cublasLtMatmulAlgoGetHeuristic", self.handle, self.operation, self.b, self.a, self.c, self.c,
            preference, 1, self.algorithm, byref(found),
        )  # fmt: skip
        if not found.value:
            raise Skipped("cuBLASLt has no kernel that fuses a bias and relu at this size")

    def run(self, a: cupy.ndarray, b: cupy.ndarray, bias: cupy.ndarray, c: cupy.ndarray) -> None:
        _set("cublasLtMatmulDesc", self.operation, _BIAS_POINTER, _pointer(bias))
        _call(
            "cublasLtMatmul", self.handle, self.operation,
            byref(c_float(1)), _pointer(b), self.b, _pointer(a), self.a,
            byref(c_float(0)), _pointer(c), self.c, _pointer(c), self.c,
            self.algorithm, _pointer(self.workspace), c_size_t(_WORKSPACE_BYTES),
            c_void_p(cupy.cuda.get_current_stream().ptr),
        )  # fmt: skip

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        _call(f"{kind}Create", byref(made), *arguments)
        # This file is loaded anew for each run.
        weakref.finalize(self, getattr(_library(), f"{kind}Destroy"), made)
        return made


_plan = cache(_Plan)


def _pointer(array: cupy.ndarray) -> c_void_p:
    return c_void_p(array.data.ptr)


def _set(kind: str, target: c_void_p, attribute: int, value: c_int | c_size_t | c_void_p) -> None:
    _call(f"{kind}SetAttribute", target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with cublasStatus_t {status}")


@cache
def _library() -> ctypes.CDLL:
    try:
        _ = cupy.cuda.cublas  # CuPy finds and loads cuBLAS, which brings cuBLASLt
        return ctypes.CDLL(f"libcublasLt.so.{runtime.runtimeGetVersion() // 1000}")
    except (ImportError, OSError):
        raise Skipped(
            "cuBLAS is not installed: pip install nvidia-cublas-cu12, or ado's extra `cublas`"
        ) from None

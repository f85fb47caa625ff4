import numpy as np

from cupy import _machine, cuda

CUBLAS_OP_N = 0
CUBLAS_COMPUTE_32F = 68
CUBLAS_GEMM_DEFAULT = -1

_DTYPES = {cuda.runtime.CUDA_R_32F: np.dtype("float32"), cuda.runtime.CUDA_R_16F: np.dtype("float16")}


def create():
    return 1


def destroy(handle):
    pass


def gemmEx(
    handle,
    transa,
    transb,
    m,
    n,
    k,
    alpha,
    A,
    Atype,
    lda,
    B,
    Btype,
    ldb,
    beta,
    C,
    Ctype,
    ldc,
    computeType,
    algo,
):
    assert (transa, transb, computeType) == (CUBLAS_OP_N, CUBLAS_OP_N, CUBLAS_COMPUTE_32F)
    assert [_machine.bytes_at(scalar, 4).view(np.float32)[0] for scalar in (alpha, beta)] == [1, 0]

    def operation(queue, forced):
        a, b = _column_major(A, Atype, m, k, lda), _column_major(B, Btype, k, n, ldb)
        _column_major(C, Ctype, m, n, ldc)[...] = a.astype(np.float32) @ b.astype(np.float32)
        return _machine.KERNEL_US

    cuda.get_current_stream().queue.add(operation, "gemm")


def _column_major(address, kind, rows, columns, leading):
    assert leading >= rows
    raw = _machine.bytes_at(address, columns * leading * _DTYPES[kind].itemsize)
    return raw.view(_DTYPES[kind]).reshape(columns, leading).T[:rows]

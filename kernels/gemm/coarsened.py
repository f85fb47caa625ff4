"""Each thread copies a panel of b, and sums 6 rows of c at a time against it, all in vector registers."""

import numpy as np
from numba import njit, prange

from ado.measure.cpu import simd
from ado.measure.cpu.simd import broadcast, fma, load, load_first, maximum, scratch, store, store_first, zeros

ROWS = 6
WIDTH = simd.LANES * simd.REGISTERS // 8  # the sums then fill three quarters of the registers


@njit(cache=True, parallel=True)
def gemm(a: np.ndarray, b: np.ndarray, bias: np.ndarray, c: np.ndarray, m: int, n: int, k: int) -> None:
    for index in prange((n + WIDTH - 1) // WIDTH):
        _columns(a, b, bias, c, m, n, k, index * WIDTH)


@njit(cache=True)
def _columns(
    a: np.ndarray, b: np.ndarray, bias: np.ndarray, c: np.ndarray, m: int, n: int, k: int, left: int
) -> None:
    width = min(WIDTH, n - left)
    panel = scratch(k * WIDTH)
    for i in range(k):
        store(panel, i * WIDTH, load_first(b, i * n + left, WIDTH, width))

    for top in range(0, m, ROWS):
        # Past the last row of c, that row is computed again.
        r0, r1, r2 = top, min(top + 1, m - 1), min(top + 2, m - 1)
        r3, r4, r5 = min(top + 3, m - 1), min(top + 4, m - 1), min(top + 5, m - 1)
        s0 = s1 = s2 = s3 = s4 = s5 = load_first(bias, left, WIDTH, width)
        for i in range(k):
            b_row = load(panel, i * WIDTH, WIDTH)
            s0 = fma(broadcast(a, r0 * k + i, WIDTH), b_row, s0)
            s1 = fma(broadcast(a, r1 * k + i, WIDTH), b_row, s1)
            s2 = fma(broadcast(a, r2 * k + i, WIDTH), b_row, s2)
            s3 = fma(broadcast(a, r3 * k + i, WIDTH), b_row, s3)
            s4 = fma(broadcast(a, r4 * k + i, WIDTH), b_row, s4)
            s5 = fma(broadcast(a, r5 * k + i, WIDTH), b_row, s5)
        zero = zeros(WIDTH)
        store_first(c, r0 * n + left, maximum(s0, zero), width)
        store_first(c, r1 * n + left, maximum(s1, zero), width)
        store_first(c, r2 * n + left, maximum(s2, zero), width)
        store_first(c, r3 * n + left, maximum(s3, zero), width)
        store_first(c, r4 * n + left, maximum(s4, zero), width)
        store_first(c, r5 * n + left, maximum(s5, zero), width)

"""Blocks of 16 × 16 turn in registers, so that both sides move whole cache lines."""

import numpy as np
from numba import njit, prange

from ado.measure.cpu.simd import fence, load_transposed, prefetch, store, stream

SIDE = 16  # floats in a cache line
BAND = 2 * SIDE  # rows of a that a thread reads side by side
AHEAD = 4 * SIDE  # so many rows at once are more streams than the hardware prefetches
STREAM_BYTES = 4 << 20  # a larger result would not stay in the near caches anyway


@njit(cache=True, parallel=True)
def transpose(a: np.ndarray, b: np.ndarray, n: int) -> None:
    streaming = n % SIDE == 0 and b.ctypes.data % (4 * SIDE) == 0 and b.nbytes >= STREAM_BYTES
    for band in prange((n + BAND - 1) // BAND):
        _band(a, b, n, band * BAND, streaming)


@njit(cache=True)
def _band(a: np.ndarray, b: np.ndarray, n: int, top: int, streaming: bool) -> None:
    whole, bottom = n - n % SIDE, min(top + BAND, n)
    for col in range(0, whole, SIDE):
        for row in range(top, min(bottom, whole), SIDE):
            lines = load_transposed(a, row * n + col, n, SIDE)
            for i in range(SIDE):
                prefetch(a, (row + i) * n + col + AHEAD, 2)
                if streaming:
                    stream(b, (col + i) * n + row, lines[i])
                else:
                    store(b, (col + i) * n + row, lines[i])
    fence()
    for row in range(top, bottom):
        for col in range(whole if row < whole else 0, n):
            b[col, row] = a[row, col]

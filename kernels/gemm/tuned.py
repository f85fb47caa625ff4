"""The coarsened step, blocked for the caches. Threads take blocks of c as they become free."""

import numpy as np
from numba import get_num_threads, njit, prange

from ado.measure.cpu import simd
from ado.measure.cpu.simd import broadcast, fma, load, load_first, prefetch, store, store_first, zeros

Array = np.ndarray

ROWS = 6
WIDTH = simd.LANES * simd.REGISTERS // 8  # the sums then fill three quarters of the registers
LINE = 16  # floats in a cache line
AHEAD = 8  # rows of b that are prefetched while it is packed; the hardware does not follow so long a stride
BLOCKS_PER_THREAD = 8
LEAST_HEIGHT = 32 * ROWS  # fewer rows would not repay the packing


def gemm(a: Array, b: Array, bias: Array, c: Array, m: int, n: int, DEPTH: int, COLUMNS: int) -> None:
    """DEPTH × COLUMNS floats of b should fill about half of a core's L2."""
    threads = get_num_threads()
    across = -(-n // COLUMNS)
    down = max(min(-(-BLOCKS_PER_THREAD * threads // across), m // LEAST_HEIGHT), 1)
    height = -(-m // (down * ROWS)) * ROWS
    _on_every_thread(a, b, bias, c, (height, COLUMNS, DEPTH), threads, np.zeros(1, np.int64))


@njit(cache=True, parallel=True)
def _on_every_thread(
    a: Array, b: Array, bias: Array, c: Array, block: tuple[int, int, int], threads: int, taken: Array
) -> None:
    height, columns, depth = block
    for _ in prange(threads):
        _take_blocks(a, b, bias, c, height, columns, depth, taken)


@njit(cache=True)
def _take_blocks(
    a: Array, b: Array, bias: Array, c: Array, height: int, columns: int, depth: int, taken: Array
) -> None:
    (m, k), n = a.shape, b.shape[1]
    panels = simd.scratch(depth * columns)
    across, down = -(-n // columns), -(-m // height)
    while True:
        block = simd.claim(taken)
        if block >= across * down:
            return
        top, left = block // across * height, block % across * columns
        bottom, right = min(top + height, m), min(left + columns, n)
        for start in range(0, k, depth):
            end = min(start + depth, k)
            _pack(b, panels, start, end, left, right)
            for row in range(top, bottom, ROWS):
                for col in range(left, right, WIDTH):
                    _tile(a, panels, (col - left) * (end - start), bias, c, row, col, start, end)


@njit(cache=True)
def _pack(b: Array, panels: Array, start: int, end: int, left: int, right: int) -> None:
    """Copy a block of b into panels of WIDTH columns, each in the order in which `_tile` reads it."""
    n = b.shape[1]
    for i in range(start, end):
        for col in range(left, right, LINE):
            prefetch(b, (i + AHEAD) * n + col, 2)
        for col in range(left, right, WIDTH):
            panel = (col - left) * (end - start)
            store(panels, panel + (i - start) * WIDTH, load_first(b, i * n + col, WIDTH, n - col))


@njit(cache=True)
def _tile(
    a: Array, panels: Array, panel: int, bias: Array, c: Array, top: int, left: int, start: int, end: int
) -> None:
    """Add the terms from `start` to `end` to ROWS × WIDTH elements of c."""
    (m, k), n = a.shape, c.shape[1]
    for row in range(top, top + ROWS):
        for col in range(left, left + WIDTH, LINE):
            prefetch(c, row * n + col, 2)

    # Past the last row of c, that row is computed again.
    r0, r1, r2 = top, min(top + 1, m - 1), min(top + 2, m - 1)
    r3, r4, r5 = min(top + 3, m - 1), min(top + 4, m - 1), min(top + 5, m - 1)
    s0 = s1 = s2 = s3 = s4 = s5 = zeros(WIDTH)
    for i in range(start, end):
        b_row = load(panels, panel + (i - start) * WIDTH, WIDTH)
        s0 = fma(broadcast(a, r0 * k + i, WIDTH), b_row, s0)
        s1 = fma(broadcast(a, r1 * k + i, WIDTH), b_row, s1)
        s2 = fma(broadcast(a, r2 * k + i, WIDTH), b_row, s2)
        s3 = fma(broadcast(a, r3 * k + i, WIDTH), b_row, s3)
        s4 = fma(broadcast(a, r4 * k + i, WIDTH), b_row, s4)
        s5 = fma(broadcast(a, r5 * k + i, WIDTH), b_row, s5)

    sums, width = (s0, s1, s2, s3, s4, s5), n - left
    for row in range(top, min(top + ROWS, m)):
        at = row * n + left
        so_far = load_first(c, at, WIDTH, width) if start else load_first(bias, left, WIDTH, width)
        value = simd.add(so_far, sums[row - top])
        store_first(c, at, simd.maximum(value, zeros(WIDTH)) if end == k else value, width)

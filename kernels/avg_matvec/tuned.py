"""One vectorized pass for all the means, then one GEMM whose vectors run across the sets."""

import numpy as np
from numba import get_num_threads, njit, prange

from ado.measure.cpu import simd
from ado.measure.cpu.simd import add, broadcast, claim, fma, load, load_first, prefetch, store, total, zeros

Array = np.ndarray

WIDTH = simd.LANES * simd.REGISTERS // 8
LINE = 16  # floats in a cache line
AHEAD = 64 * LINE
CHUNK = 256  # rows of x that a thread takes when it becomes free
ROWS = 4  # of the matrix, summed side by side


def avg_matvec(x: Array, matrix: Array, y: Array, n: int) -> None:
    # A panel holds the means of WIDTH sets, as its columns.
    panels, length = -(-n // WIDTH), len(matrix)
    means = simd.scratch(panels * length * WIDTH).reshape(panels, length, WIDTH)
    means[-1] = 0
    _on_every_thread(x, matrix, y, means, get_num_threads(), np.zeros(1, np.int64))


# numba would fuse the two loops, for it cannot see that the second needs all of the first.
@njit(cache=True, parallel={"fusion": False})
def _on_every_thread(x: Array, matrix: Array, y: Array, means: Array, threads: int, taken: Array) -> None:
    for _ in prange(threads):
        _average(x, means, taken)
    share = -(-len(matrix) // (threads * ROWS)) * ROWS
    for thread in prange(threads):
        _multiply(means, matrix, y, thread * share, share)


@njit(cache=True)
def _average(x: Array, means: Array, taken: Array) -> None:
    n, length, m = x.shape
    while True:
        first = claim(taken) * CHUNK
        if first >= n * length:
            return
        for row in range(first, min(first + CHUNK, n * length)):
            sums = zeros(WIDTH)
            for i in range(0, m, WIDTH):
                for line in range(0, WIDTH, LINE):
                    prefetch(x, row * m + i + line + AHEAD, 1)
                sums = add(sums, load_first(x, row * m + i, WIDTH, m - i))
            which = row // length
            means[which // WIDTH, row % length, which % WIDTH] = total(sums) / m


@njit(cache=True)
def _multiply(means: Array, matrix: Array, y: Array, first: int, share: int) -> None:
    n, length = y.shape
    tile = simd.scratch(ROWS * WIDTH)
    for left in range(0, n, WIDTH):
        for r0 in range(first, min(first + share, length), ROWS):
            # Past the last row of the matrix, that row is computed again.
            r1, r2, r3 = min(r0 + 1, length - 1), min(r0 + 2, length - 1), min(r0 + 3, length - 1)
            s0 = s1 = s2 = s3 = zeros(WIDTH)
            for i in range(length):
                mean = load(means, left * length + i * WIDTH, WIDTH)
                s0 = fma(broadcast(matrix, r0 * length + i, WIDTH), mean, s0)
                s1 = fma(broadcast(matrix, r1 * length + i, WIDTH), mean, s1)
                s2 = fma(broadcast(matrix, r2 * length + i, WIDTH), mean, s2)
                s3 = fma(broadcast(matrix, r3 * length + i, WIDTH), mean, s3)
            for row, sums in enumerate((s0, s1, s2, s3)):
                store(tile, row * WIDTH, sums)
            for lane in range(min(WIDTH, n - left)):
                for row in range(min(ROWS, length - r0)):
                    y[left + lane, r0 + row] = tile[row * WIDTH + lane]

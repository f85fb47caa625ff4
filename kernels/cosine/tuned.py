"""One vectorized pass, which prefetches across the ends of pages. Threads take chunks as they become free."""

import numpy as np
from numba import get_num_threads, njit, prange

from ado.measure.cpu import simd
from ado.measure.cpu.simd import claim, fma, load_first, prefetch, total, zeros

Array = np.ndarray

WIDTH = simd.LANES * simd.REGISTERS // 8
LINE = 16  # floats in a cache line
AHEAD = 64 * LINE
CHUNK = 256  # vectors


def cosine(query: Array, vectors: Array, scores: Array) -> None:
    unit = query / np.sqrt(np.square(query).sum())
    _on_every_thread(unit, vectors, scores, get_num_threads(), np.zeros(1, np.int64))


@njit(cache=True, parallel=True)
def _on_every_thread(unit: Array, vectors: Array, scores: Array, threads: int, taken: Array) -> None:
    for _ in prange(threads):
        _take_chunks(unit, vectors, scores, taken)


@njit(cache=True, error_model="numpy")
def _take_chunks(unit: Array, vectors: Array, scores: Array, taken: Array) -> None:
    n, d = vectors.shape
    while True:
        first = claim(taken) * CHUNK
        if first >= n:
            return
        for row in range(first, min(first + CHUNK, n)):
            dot = norm = zeros(WIDTH)
            for i in range(0, d, WIDTH):
                for line in range(0, WIDTH, LINE):
                    prefetch(vectors, row * d + i + line + AHEAD, 1)
                values = load_first(vectors, row * d + i, WIDTH, d - i)
                dot = fma(values, load_first(unit, i, WIDTH, d - i), dot)
                norm = fma(values, values, norm)
            scores[row] = total(dot) / np.sqrt(total(norm))

"""Every core reads several distant streams at once, which keeps more cache misses in flight than one does."""

import numpy as np
from numba import get_num_threads, njit, prange

from ado.measure.cpu import simd
from ado.measure.cpu.simd import add, claim, load, load_first, zeros

WIDTH = 64
STREAMS = 8
CHUNK = STREAMS * WIDTH * 515  # an odd multiple, so that the streams fall in different sets of the caches


def reduce(x: np.ndarray, total: np.ndarray, n: int) -> None:
    # A sum for each chunk, so that the result does not depend on which thread took which.
    partial = np.empty(-(-n // CHUNK))
    _on_every_thread(x, partial, get_num_threads(), np.zeros(1, np.int64))
    total[0] = partial.sum()


@njit(cache=True, parallel=True)
def _on_every_thread(x: np.ndarray, partial: np.ndarray, threads: int, taken: np.ndarray) -> None:
    for _ in prange(threads):
        _take_chunks(x, partial, taken)


@njit(cache=True)
def _take_chunks(x: np.ndarray, partial: np.ndarray, taken: np.ndarray) -> None:
    while True:
        chunk = claim(taken)
        if chunk >= partial.size:
            return
        start, end = chunk * CHUNK, min((chunk + 1) * CHUNK, x.size)
        length = (end - start) // (STREAMS * WIDTH) * WIDTH
        sums = zeros(WIDTH)
        for i in range(start, start + length, WIDTH):
            for part in range(STREAMS):
                sums = add(sums, load(x, i + part * length, WIDTH))
        for i in range(start + STREAMS * length, end, WIDTH):
            sums = add(sums, load_first(x, i, WIDTH, end - i))
        partial[chunk] = simd.total(sums)

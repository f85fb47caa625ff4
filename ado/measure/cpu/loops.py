"""Loops that each saturate one unit of a core, to measure its roofs. Each repeats its work `times` times."""

import numpy as np
from numba import njit

from ado.measure.cpu import simd
from ado.measure.cpu.simd import add, broadcast, fence, fma, load, store, stream, total, zeros

STEP = 64  # floats that a memory loop takes at a time; each of its streams is a multiple of that long
CHAINS = 3
# Three chains of this many lanes fill three quarters of the registers, which hides any FMA's latency.
LANES_FP32 = simd.LANES * simd.REGISTERS // 4
LANES_FP64 = LANES_FP32 // 2

_HALF_STEP = STEP // 2


@njit(cache=True, nogil=True)
def fma_fp32(values: np.ndarray, times: int) -> float:
    a = load(values, 0, LANES_FP32)
    b = load(values, LANES_FP32, LANES_FP32)
    c = load(values, 2 * LANES_FP32, LANES_FP32)
    x, y = broadcast(values, 0, LANES_FP32), broadcast(values, 1, LANES_FP32)
    for _ in range(times):
        a, b, c = fma(a, x, y), fma(b, x, y), fma(c, x, y)
    return total(add(add(a, b), c))


@njit(cache=True, nogil=True)
def fma_fp64(values: np.ndarray, times: int) -> float:
    a = load(values, 0, LANES_FP64)
    b = load(values, LANES_FP64, LANES_FP64)
    c = load(values, 2 * LANES_FP64, LANES_FP64)
    x, y = broadcast(values, 0, LANES_FP64), broadcast(values, 1, LANES_FP64)
    for _ in range(times):
        a, b, c = fma(a, x, y), fma(b, x, y), fma(c, x, y)
    return total(add(add(a, b), c))


@njit(cache=True, nogil=True)
def read(values: np.ndarray, streams: int, times: int) -> float:
    """Several streams keep more cache misses in flight than one."""
    length = values.size // streams
    low = high = zeros(STEP)
    for _ in range(times):
        if streams == 1:
            for i in range(values.size // (2 * STEP)):
                low = add(low, load(values, 2 * i * STEP, STEP))
                high = add(high, load(values, (2 * i + 1) * STEP, STEP))
        else:
            for i in range(length // STEP):
                for part in range(streams):
                    low = add(low, load(values, part * length + i * STEP, STEP))
    return total(add(low, high))


@njit(cache=True, nogil=True)
def update(values: np.ndarray, times: int) -> None:
    """Read every float and write it back."""
    change = broadcast(np.ones(1, np.float32), 0, _HALF_STEP)
    for _ in range(times):
        for i in range(values.size // _HALF_STEP):
            store(values, i * _HALF_STEP, add(load(values, i * _HALF_STEP, _HALF_STEP), change))


@njit(cache=True, nogil=True)
def triad(values: np.ndarray, times: int) -> None:
    """Two reads for each write, which is the mix that a core's load and store ports allow."""
    half = values.size // 2
    for _ in range(times):
        for step in range(half // _HALF_STEP):
            i = step * _HALF_STEP
            store(values, i, add(load(values, i, _HALF_STEP), load(values, half + i, _HALF_STEP)))


@njit(cache=True, nogil=True)
def copy(values: np.ndarray, streams: int, times: int) -> None:
    """From the first half to the second, past the caches."""
    half = values.size // 2
    length = half // streams
    for _ in range(times):
        for step in range(length // STEP):
            for part in range(streams):
                i = part * length + step * STEP
                stream(values, half + i, load(values, i, STEP))
    fence()

"""Measure this machine's roofs. A roof is a ceiling, so it is the best burst of the best of several loops."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil

from ado.measure.cpu import loops
from ado.measure.cpu.machine import cache_sizes
from ado.measure.data import aligned_empty
from ado.model.profile import Roofs

_SECONDS = 2.0
_MIN_ROUNDS = 3
_BURST_S = 0.002  # long beside a thread's waking, and short enough to fall between a neighbour's bursts
_STREAMS = 8
_GRAIN = 2 * _STREAMS * loops.STEP  # floats that every loop divides evenly
_DRAM_BYTES = 384 << 20
_DRAM_OVER_CACHE = 8


@dataclass
class Probe:
    roof: str  # a precision or a level of memory
    pattern: str
    work: float  # FLOPs or bytes of one repeat, on all threads together
    calls: Sequence[Callable[[int], object]]  # one for each thread; it takes the number of repeats
    times: int = 1
    best: float = 0.0  # work per second

    def run(self, pool: ThreadPoolExecutor) -> float:
        """One burst. Returns its work per second."""
        ready = threading.Barrier(len(self.calls))

        def timed(call: Callable[[int], object]) -> tuple[float, float]:
            ready.wait()
            start = time.perf_counter()
            call(self.times)
            return start, time.perf_counter()

        spans = list(pool.map(timed, self.calls))
        # From the first start to the last end: threads that ran by turns must not count as parallel.
        elapsed = max(end for _, end in spans) - min(start for start, _ in spans)
        rate = self.work * self.times / elapsed
        self.best = max(self.best, rate)
        # Waking a thread takes tens of microseconds, and they wake one after another.
        burst_s = _BURST_S * max(len(self.calls), 2)
        self.times = math.ceil(burst_s * self.best / self.work)
        return rate


def measure_roofs(threads: int) -> Roofs:
    """Takes a few seconds, and more when numba first compiles the loops."""
    return roofs_of(run_probes(make_probes(threads)))


def roofs_of(probes: Sequence[Probe]) -> Roofs:
    best = {probe.roof: max(p.best for p in probes if p.roof == probe.roof) for probe in probes}
    tflops = {name: best.pop(name) / 1e12 for name in ("fp32", "fp64")}
    return Roofs(tflops=tflops, gbps={level: rate / 1e9 for level, rate in best.items()}, origin="measured")


def run_probes(probes: Sequence[Probe], seconds: float = _SECONDS) -> Sequence[Probe]:
    """By turns, so that a busy spell of the machine costs each probe a round and no probe all of them."""
    with spread_pool(len(probes[0].calls)) as pool:
        for probe in probes:
            probe.calls[0](0)  # compiles
            for _ in range(3):  # finds the length of a burst
                probe.run(pool)
        deadline, rounds = time.perf_counter() + seconds, 0
        while rounds < _MIN_ROUNDS or time.perf_counter() < deadline:
            for probe in probes:
                probe.run(pool)
            rounds += 1
    return probes


def spread_pool(threads: int) -> ThreadPoolExecutor:
    """Threads with CPUs of their own: Linux may wake two on one CPU, and leave them there all burst."""
    if not hasattr(os, "sched_setaffinity"):
        return ThreadPoolExecutor(threads)
    cpus = sorted(os.sched_getaffinity(0))
    shares = [share.tolist() or cpus for share in np.array_split(cpus, threads)]
    return ThreadPoolExecutor(threads, initializer=lambda: os.sched_setaffinity(0, shares.pop()))


def make_probes(threads: int) -> list[Probe]:
    probes = []
    for name, loop, lanes, dtype in (
        ("fp32", loops.fma_fp32, loops.LANES_FP32, np.float32),
        ("fp64", loops.fma_fp64, loops.LANES_FP64, np.float64),
    ):
        values = np.linspace(0.25, 0.75, loops.CHAINS * lanes, dtype=dtype)
        probes.append(Probe(name, "fma", 2 * values.size * threads, [partial(loop, values)] * threads))
    for level, footprint in footprints(cache_sizes(threads), psutil.virtual_memory().available).items():
        probes += _memory_probes(level, footprint, threads)
    return probes


def footprints(caches: dict[str, int], available: int) -> dict[str, int]:
    """For each level, bytes that fit in it with room to spare, but not in the level before."""
    chosen, nearer = {}, 0
    for level, size in caches.items():
        # A last level that is no larger than the one before it holds what that one evicts.
        chosen[level] = min(2 * nearer, nearer + size // 2) if nearer else size // 2
        nearer = size
    beyond = max(_DRAM_BYTES, _DRAM_OVER_CACHE * sum(caches.values()))
    return {**chosen, "dram": min(beyond, available // 4)}


def _memory_probes(level: str, footprint: int, threads: int) -> list[Probe]:
    count = max(footprint // 4 // threads // _GRAIN, 1) * _GRAIN
    # Each thread touches its own floats first, which spreads them over the memory controllers.
    with spread_pool(threads) as pool:
        arrays = list(pool.map(_floats, [count] * threads))
    patterns: list[tuple[str, float, Callable[..., object], tuple[int, ...]]] = [
        ("read", 1, loops.read, (1,)),
        ("read", 1, loops.read, (_STREAMS,)),
        ("update", 2, loops.update, ()),
        ("triad", 1.5, loops.triad, ()),
    ]
    if level == "dram":
        patterns += [("copy", 1, loops.copy, (streams,)) for streams in (1, _STREAMS)]
    return [
        Probe(level, name, passes * 4 * count * threads, [partial(loop, array, *args) for array in arrays])
        for name, passes, loop, args in patterns
    ]


def _floats(count: int) -> np.ndarray:
    """Varied values, for some processors move zeros faster."""
    values = aligned_empty((count,), np.dtype(np.float32))
    values.reshape(-1, _GRAIN)[:] = np.random.default_rng(0).uniform(1, 2, _GRAIN).astype(np.float32)
    return values

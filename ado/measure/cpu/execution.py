"""Call and time a Python function on host arrays, inside a worker."""

import gc
import os
import sys
import time
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import numpy as np
import psutil

from ado.measure.checking import Checker, require_inputs_intact
from ado.measure.cpu.machine import cache_sizes
from ado.measure.data import (
    Arrays,
    Conversion,
    Draw,
    Inputs,
    aligned_empty,
    fill,
)
from ado.measure.python.calls import Variant, explained_triton
from ado.measure.tampering import Watch
from ado.measure.timed import Quota, Trial, collect_samples
from ado.model.dtypes import numpy_dtype
from ado.model.job import Job
from ado.model.profile import Profile

_TOLERATED_CORES = 0.4
_CHECK_S = 0.1


def time_job(
    job: Job, seed: int, threads: int, evict_bytes: int, quota: Quota, backed_us: float | None
) -> tuple[Profile, float]:
    """The profile, and the time of the fastest call that was checked.

    Given such a time from an earlier process, this one checks only a call that is clearly faster.
    """
    watch, is_first = Watch(), backed_us is None

    def run_first(first: Job, draw: Draw) -> Arrays:
        other = CpuExecution(first, seed, threads)
        other.call(draw)
        return other.results()

    checker, execution = Checker(job, run_first, seed), CpuExecution(job, seed, threads, evict_bytes)
    trial = Trial(execution, Inputs(job, seed), checker, _CHECK_S * is_first)
    trial.backed_us = backed_us or trial.backed_us
    with explained_triton(job):
        trial.start(check=is_first)
    samples, _ = collect_samples(trial.sample, quota)
    profile = execution.describe()
    watch.require_harness_intact()
    trial.settle()
    if is_first:
        trial.check_varied()
        trial.report(profile)
    profile.samples_us = [samples]
    return profile, trial.backed_us


class CpuExecution:
    def __init__(self, job: Job, seed: int, threads: int, evict_bytes: int = 0) -> None:
        """With `evict_bytes`, that much other data goes through the caches before each call."""
        import numba
        from threadpoolctl import threadpool_limits

        assert job.function
        self.job, self.threads, self.conversion = job, threads, Conversion(job, seed)
        self.arrays = {name: aligned_empty(b.shape, numpy_dtype(b.dtype)) for name, b in job.buffers.items()}
        self.since = _clocks()
        self.evict: Callable[[], None] = lambda: None
        if evict_bytes:
            from ado.measure.cpu.eviction import evictor

            self.evict = evictor(list(self.arrays.values()), evict_bytes)
        self.variant = Variant(job, seed)
        self.function = self.variant.bind(self.arrays)
        self._initial, self._returned = Arrays(), dict[str, Any]()
        if threads != numba.config.NUMBA_NUM_THREADS or "OMP_NUM_THREADS" in os.environ:
            numba.set_num_threads(threads)
            threadpool_limits(threads)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)

    def call(self, draw: Draw) -> float:
        self._initial, self._returned = self.conversion.initial(draw), {}
        fill(self.job, self.arrays, self._initial)
        self.evict()
        gc.disable()
        start = perf_counter_ns()
        returned = self.function()
        end = perf_counter_ns()
        if returned is not None:
            self._returned = self.variant.results(returned)
            # Another kind of object may do its work only when it is read.
            end = end if self.variant.is_plain(returned) else perf_counter_ns()
        gc.enable()
        return max(end - start, 1) / 1e3

    def results(self) -> Arrays:
        results = {}
        for name, buffer in self.job.buffers.items():
            if buffer.is_result:
                value = self._returned.get(name, self.arrays[name])
                results[name] = np.array(value, self.arrays[name].dtype).reshape(buffer.shape)
        return results

    def require_intact(self, draw: Draw) -> None:
        require_inputs_intact(self.job, self.arrays, self._initial)

    def describe(self) -> Profile:
        profile = Profile(details={"threads": self.threads, "cache_bytes": cache_sizes(self.threads)})
        self.conversion.report(profile)
        wall, others = (now - then for now, then in zip(_clocks(), self.since, strict=True))
        # The system counts in ticks of 10 ms, so a short span tells nothing.
        if wall > 0.1 and others / wall > (os.cpu_count() or 1) - self.threads + _TOLERATED_CORES:
            profile.warnings.append(
                f"Busy machine: other processes kept {others / wall:.1f} cores busy meanwhile."
            )
        return profile


def _clocks() -> tuple[float, float]:
    """Wall time, and the CPU time of all other processes."""
    system = psutil.cpu_times()
    return time.monotonic(), system.user + system.nice + system.system - time.process_time()

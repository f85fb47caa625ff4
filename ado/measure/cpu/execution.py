"""Call and time a Python function on host arrays, inside a worker."""

import gc
import os
import time
from collections.abc import Mapping

import numpy as np
import psutil

from ado.measure.cpu.caches import cache_sizes
from ado.measure.data import HostData, aligned_copy, call_arguments, named_results
from ado.measure.usercode import bind
from ado.model.job import Job
from ado.model.profile import Profile
from ado.system.errors import WrongResult

_TOLERATED_CORES = 0.4


class CpuExecution:
    def __init__(self, job: Job, data: HostData, threads: int, evict_bytes: int) -> None:
        """With `evict_bytes`, that much other data goes through the caches before each sample."""
        import numba
        from threadpoolctl import threadpool_limits

        assert job.function
        self.job, self.initial, self.threads = job, data.initial, threads
        self.arrays = {name: aligned_copy(array) for name, array in data.initial.items()}
        self.since = _clocks()
        self.evict = None
        if evict_bytes:
            from ado.measure.cpu.eviction import evictor

            self.evict = evictor(list(self.arrays.values()), evict_bytes)
        self.call = bind(job.function, call_arguments(job, job.args, self.arrays))
        self.resets = [name for name, buffer in job.buffers.items() if buffer.needs_reset]
        if threads != numba.config.NUMBA_NUM_THREADS or "OMP_NUM_THREADS" in os.environ:
            numba.set_num_threads(threads)
            threadpool_limits(threads)

    def run(self) -> Mapping[str, np.ndarray]:
        for name, buffer in self.job.buffers.items():
            if buffer.role != "input":
                np.copyto(self.arrays[name], self.initial[name])
        returned = self.call()
        if returned is None:
            return self.arrays
        for name, value in named_results(self.job, returned, "a function that returns anything").items():
            array = self.arrays[name]
            if np.shape(value) != array.shape and not np.size(value) == array.size == 1:
                raise WrongResult(f"the returned {name} has the shape {np.shape(value)}, not {array.shape}")
            array[...] = value
        return self.arrays

    def sample(self) -> float:
        for name in self.resets:
            np.copyto(self.arrays[name], self.initial[name])
        if self.evict:
            self.evict()
        gc.disable()
        start = time.perf_counter_ns()
        self.call()
        elapsed = time.perf_counter_ns() - start
        gc.enable()
        return max(elapsed, 1) / 1e3

    def describe(self, thorough: bool) -> Profile:
        profile = Profile(details={"threads": self.threads, "cache_bytes": cache_sizes(self.threads)})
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

"""Run and time one job on the GPU, inside a worker."""

import math
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from ado.hardware.device import Device
from ado.measure.cuda import driver
from ado.measure.cuda.buffers import DeviceBuffers
from ado.measure.cuda.gate import Gate
from ado.measure.cuda.monitor import Monitor
from ado.measure.cuda.nvml import Sensors
from ado.measure.cuda.query import FLUSH_FACTOR, PresentGpu
from ado.measure.cuda.stopwatch import Stopwatch
from ado.measure.cuda.streams import check_streams
from ado.measure.cuda.transfers import time_transfers
from ado.measure.cuda.work import Work
from ado.measure.data import HostData
from ado.measure.launches.prepare import prepare
from ado.model.job import Job
from ado.model.profile import LaunchProfile, Profile
from ado.model.settings import Settings
from ado.toolchain.toolkit import load_for_cupy

T = TypeVar("T")

_EXTRA_SAMPLES = 15  # for each figure beside the main one
_EXTRA_BUDGET_S = 0.3


class CudaExecution:
    @driver.explained()
    def __init__(self, job: Job, data: HostData, gpu: PresentGpu, device: Device, settings: Settings) -> None:
        assert device.gpu
        self.job = job
        load_for_cupy()
        self.prepared = prepare(job, device)
        sensors = Sensors(gpu.pci_bus_id)
        driver.select(gpu.index)
        self.buffers = DeviceBuffers(job, data.initial)
        self.work = Work(job, self.prepared, self.buffers)
        self._flush_bytes = FLUSH_FACTOR * device.cache_bytes if settings.cache == "cold" else 0
        self._flush = driver.allocate(self._flush_bytes) if self._flush_bytes else None
        samples = math.ceil(settings.timing.samples / settings.timing.processes)
        self.monitor = Monitor(sensors, device.gpu.clock_mhz, samples)
        self.gate = Gate(device.gpu.arch)
        self.stopwatch = Stopwatch(self.gate, before=self._queue_start, during=self.monitor.look)
        self._has_run = False

    @driver.explained()
    def run(self) -> Mapping[str, np.ndarray]:
        arrays = self.work.run()
        if self.job.function and not self.job.graph and not self._has_run:
            others = self.monitor.sensors.neighbours()
            check_streams(self.work, self.gate, is_shared=bool(others and others.busy))
        self._has_run = True
        return arrays

    @driver.explained()
    def sample(self) -> float | None:
        if not self._has_run:
            # A first call loads code, which waits for the device and so for the gate.
            self.work.call()
            driver.synchronize()
            self._has_run = True
        (elapsed,) = self.stopwatch.time([self.work.call])
        return elapsed if self.monitor.accept(elapsed) else None

    @driver.explained()
    def describe(self, thorough: bool) -> Profile:
        profile = Profile()
        self.monitor.report(profile)
        if not self.stopwatch.gated:
            profile.warnings.append("The variant waits for the GPU, so its time includes the host's share.")
        if thorough:
            profile.launches = self._launches()
            profile.metrics.put("time.wall_us", float(np.median(_repeat(self._wall_us))), "measured")
            profile.metrics.update(time_transfers(self.job))
        return profile

    def _queue_start(self) -> None:
        self.buffers.queue_reset()
        if self._flush is not None:
            driver.fill(self._flush.ptr, 0, self._flush_bytes)

    def _launches(self) -> list[LaunchProfile]:
        launches = [step.profile() for step in self.prepared]
        if len(launches) > 1:
            # Apart from the main samples, since an event between two launches takes time of its own.
            times = np.median(_repeat(lambda: self.stopwatch.time(self.work.launches)), axis=0)
            for launch, elapsed in zip(launches, times, strict=True):
                launch.metrics.put("time.p50_us", float(elapsed), "measured")
        return launches

    def _wall_us(self) -> float:
        """What a caller waits, with the cost of launching."""
        self._queue_start()
        driver.synchronize()
        start = time.perf_counter_ns()
        self.work.call()
        driver.synchronize()
        return (time.perf_counter_ns() - start) / 1e3


def _repeat(measure: Callable[[], T]) -> list[T]:
    deadline = time.perf_counter() + _EXTRA_BUDGET_S
    results = [measure()]
    while len(results) < _EXTRA_SAMPLES and time.perf_counter() < deadline:
        results.append(measure())
    return results

"""The `cpu` runner's side in the main process."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from ado.analysis.roofline import Placement, is_above_roof
from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cpu.execution import CpuExecution
from ado.measure.cpu.machine import PRELOAD, this_machine, thread_count
from ado.measure.data import HostData
from ado.measure.memory import require_host_memory
from ado.measure.timed import Execution, TimedRunner
from ado.model.job import Job
from ado.system.locks import host_lock


class CpuRunner(TimedRunner):
    target = "cpu"
    times_the_host = True
    preload = PRELOAD
    _roofs_checked = False

    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        return this_machine(thread_count(self.settings.runner.threads))

    def admit(self, job: Job) -> None:
        require_host_memory(job)

    def measure(self, job: Job) -> Measurement:
        measurement = super().measure(job)
        # A shared machine may have been busy when its roofs were measured.
        if not self._roofs_checked and self._beats_roofs(job, measurement):
            self._roofs_checked = True
            self.device = this_machine(thread_count(self.settings.runner.threads), again=True)
        return measurement

    def _beats_roofs(self, job: Job, measurement: Measurement) -> bool:
        roofs, time_us = self.device.roofs, measurement.profile.metrics.values["time.p50_us"]
        bandwidth = roofs.gbps["dram"] if self.settings.cache == "cold" else max(roofs.gbps.values())
        peak = roofs.tflops.get(job.precision, math.inf)
        return is_above_roof(Placement(job.flops or 0, job.bytes, time_us, peak, bandwidth).pct_of_roof)

    def opener(self) -> Callable[[Job, HostData], Execution]:
        evict_bytes = 2 * self.device.cache_bytes if self.settings.cache == "cold" else 0
        return partial(
            CpuExecution, threads=thread_count(self.settings.runner.threads), evict_bytes=evict_bytes
        )

    def exclusive(self) -> AbstractContextManager[None]:
        return host_lock("CPU")

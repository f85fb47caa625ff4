"""The `cuda` runner's side in the main process, which never starts CUDA."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial

from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cuda import query
from ado.measure.cuda.inspection import Inspector
from ado.measure.data import HostData
from ado.measure.launches.prepare import compiler_notes, prepare, ptx_files
from ado.measure.memory import require_host_memory, require_memory
from ado.measure.timed import Execution, TimedRunner
from ado.model.arguments import at
from ado.model.job import Job
from ado.model.profile import Profile
from ado.model.resolve import resize
from ado.model.settings import Settings
from ado.system import workers
from ado.system.locks import host_lock
from ado.toolchain import nvrtc

_CONTEXT_BYTES = 512 << 20  # roughly what a context and the staging of transfers take


class CudaRunner(TimedRunner):
    target = "cuda"
    preload = query.PRELOAD

    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        self.gpu = query.find_gpu(self.settings.runner.gpu)
        return query.choose_device(self.gpu.device, chosen, catalog)

    def admit(self, job: Job) -> None:
        with at("ncu"):
            resize(job, self.settings.ncu.size)  # a typo there should not wait for the timing to end
        # Against all of the memory: what is free now may be held by another run, which this one waits for.
        resets = sum(buffer.nbytes for buffer in job.buffers.values() if buffer.needs_reset)
        available = self.device.memory_bytes - query.FLUSH_FACTOR * self.device.cache_bytes - _CONTEXT_BYTES
        require_memory(job, job.footprint + resets, available, f"memory on the {self.gpu.device.title}")
        require_host_memory(job)

    def opener(self) -> Callable[[Job, HostData], Execution]:
        return partial(_open, gpu=self.gpu, device=self.device, settings=self.settings)

    def exclusive(self) -> AbstractContextManager[None]:
        # Indices differ between processes with different CUDA_VISIBLE_DEVICES; the address does not.
        return host_lock(f"GPU at {self.gpu.pci_bus_id}")

    def measure(self, job: Job) -> Measurement:
        # Compiling needs no GPU, so it is done before waiting for one.
        prepared = workers.call(
            prepare, job, self.device, timeout_s=self.settings.timeout_s, preload=self.preload
        )
        measurement = super().measure(job)
        self._complete(measurement.profile, job)
        measurement.profile.notes += compiler_notes(prepared)
        measurement.files |= ptx_files(prepared)
        return measurement

    def inspect(self, job: Job, measurement: Measurement) -> Measurement:
        return self._inspector.inspect(job, measurement)

    def versions(self) -> dict[str, str]:
        known = {"cuda": self.gpu.cuda_version, "driver": self.gpu.driver_version, "nvrtc": nvrtc.release()}
        return {name: version for name, version in known.items() if version}

    @cached_property
    def _inspector(self) -> Inspector:
        return Inspector(self.settings, self.device, self.gpu.index, self.exclusive)

    def _complete(self, profile: Profile, job: Job) -> None:
        metrics, launches = profile.metrics, profile.launches
        if len(launches) == 1:
            launches[0].metrics.put("time.p50_us", metrics.get("time.p50_us"), "measured")
        if launches:
            longest = max(launches, key=lambda launch: launch.metrics.values["time.p50_us"])
            for reading in longest.metrics.readings():
                if reading.name.startswith(("launch.", "occupancy.")):
                    metrics.put(*reading)
        metrics.put("gpu.sms", self.device.gpu.sms if self.device.gpu else None, "declared")
        metrics.put("gpu.l2_bytes", self.device.cache_bytes, "declared")
        how = "as a CUDA graph " if job.graph else ""
        profile.notes.append(f"Timed {how}with CUDA events on the {self.gpu.device.title}.")


def _open(job: Job, data: HostData, gpu: query.PresentGpu, device: Device, settings: Settings) -> Execution:
    from ado.measure.cuda.execution import CudaExecution

    return CudaExecution(job, data, gpu, device, settings)

"""The `cuda` runner's side in the main process, which never starts CUDA."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import Any

from ado.analysis.statistics import Alternation
from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cuda import query
from ado.measure.cuda.code import Code, Compiler, files_digest
from ado.measure.cuda.inspection import Inspector, Sessions
from ado.measure.launches.prepare import compiler_notes, ptx_files
from ado.measure.memory import require_host_memory, require_memory
from ado.measure.sources import code_files
from ado.measure.timed import TimedRunner
from ado.model.arguments import at
from ado.model.job import Job, buffers_of
from ado.model.profile import Profile
from ado.model.resolve import resize
from ado.model.settings import Settings
from ado.system import workers
from ado.system.errors import AdoError, InputError, Skipped, VariantError
from ado.system.locks import host_lock
from ado.toolchain import nvrtc

log = logging.getLogger(__name__)

_CONTEXT_BYTES = 512 << 20  # roughly what a context and the staging of transfers take


class _Processes:
    """Those that serve one GPU for a whole command, whatever the settings of its points."""

    def __init__(self, index: int) -> None:
        workers.start(query.PRELOAD)
        self.compiler, self.sessions = Compiler(), Sessions()
        self._worker: workers.Worker | None = workers.Worker(query.PRELOAD)
        self._has_context = self._is_used = False
        self._changed_by: set[str] | None = None  # the only variants that the worker is still fit for
        try:
            self.gpu = query.find_gpu(index, self._worker)
        except BaseException:
            self.close()
            raise

    def open(self, timeout_s: float) -> workers.Worker:
        self._worker = self._worker or workers.Worker(query.PRELOAD)
        if not self._has_context:
            try:
                self._worker.call(_open, self.gpu, timeout_s=timeout_s)
            except BaseException:
                self.retire()
                raise
            self._has_context = True
        return self._worker

    @property
    def is_open(self) -> bool:
        return self._has_context

    def call(self, codes: Sequence[Code], *args: Any, timeout_s: float) -> tuple[Any, VariantError | None]:
        """The result, and the error of a first try. What fails in a used worker may be another's fault."""
        variants = {code.job.variant + files_digest(code_files(code.job)) for code in codes}
        if self._changed_by not in (None, variants):
            self.retire()
        was_used, self._is_used = self._is_used, True
        try:
            result, is_changed = self.open(timeout_s).call(_serve, codes, *args, timeout_s=timeout_s)
        except BaseException as error:
            self.retire()
            if not (was_used and isinstance(error, VariantError)) or isinstance(error, Skipped):
                raise
            log.info("trying %s again in a fresh worker", codes[-1].job.variant)
            return self.call(codes, *args, timeout_s=timeout_s)[0], error
        self._changed_by = variants if is_changed else self._changed_by
        if self.gpu.is_exclusive:
            self.retire()  # or neither ncu nor another command could open the GPU
        return result, None

    def retire(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = self._changed_by = None
        self._has_context = self._is_used = False

    def close(self) -> None:
        self.retire()
        self.compiler.close()
        self.sessions.close()


_processes: dict[tuple[int, str | None], _Processes] = {}


class CudaRunner(TimedRunner):
    target = "cuda"

    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        self._key = (self.settings.runner.gpu, os.environ.get("CUDA_VISIBLE_DEVICES"))
        self.gpu = self._processes.gpu
        try:
            return query.choose_device(self.gpu.device, chosen, catalog)
        except InputError:
            self.close()
            raise

    def admit(self, job: Job) -> None:
        with at("ncu"):
            resize(job, self.settings.ncu.size)  # a typo there should not wait for the timing to end
        # Two copies of the results, the reference's in up to twice the width, and one of a converted input.
        problem = buffers_of(job.problem)
        copies = sum(
            4 * b.nbytes if b.is_result else b.nbytes * (b != job.buffers[n]) for n, b in problem.items()
        )
        # Against all of the memory: what is free now may be held by another run, which this one waits for.
        available = self.device.memory_bytes - query.FLUSH_FACTOR * self.device.cache_bytes - _CONTEXT_BYTES
        where = f"memory on the {self.gpu.device.title}, with the copies that checking needs"
        require_memory(job, job.footprint + copies, available, where)
        require_host_memory(job)

    def exclusive(self) -> AbstractContextManager[None]:
        # Indices differ between processes with different CUDA_VISIBLE_DEVICES; the address does not.
        return host_lock(f"GPU at {self.gpu.pci_bus_id}")

    def expect(self, timed: Sequence[Job], inspected: Sequence[Job] = ()) -> None:
        jobs = [job for job in timed if not job.skip_reason]
        if self.settings.ncu.size:
            with suppress(AdoError):
                jobs += [resize(job, self.settings.ncu.size) for job in inspected if not job.skip_reason]
        self._processes.compiler.expect(jobs, self.device, self.settings.timeout_s)
        if any(not job.skip_reason for job in inspected):
            self._inspector.expect(self._processes.sessions)

    def measure(self, job: Job) -> Measurement:
        (code,) = self._compile(job)
        with self.exclusive():
            profile = self._profile(code)
        metrics, launches = profile.metrics, profile.launches
        if len(launches) == 1:
            launches[0].metrics.put("time.p50_us", metrics.get("time.p50_us"), "measured")
        if launches:
            longest = max(launches, key=lambda launch: launch.metrics.get("time.p50_us") or 0)
            for reading in longest.metrics.readings():
                if reading.name.startswith(("launch.", "occupancy.")):
                    metrics.put(*reading)
        if others := metrics.get("gpu.other_processes"):
            metrics.put("gpu.other_processes", max(0, others - self._processes.sessions.contexts), "measured")
        metrics.put("time.processes", 1, "measured")
        metrics.put("gpu.sms", self.device.gpu.sms if self.device.gpu else None, "declared")
        metrics.put("gpu.l2_bytes", self.device.cache_bytes, "declared")
        how = "as a CUDA graph " if job.graph else ""
        clocks = "CUDA events and CUPTI" if metrics.get("time.kernel_us") else "CUDA events"
        profile.notes += [
            f"Timed {how}with {clocks} on the {self.gpu.device.title}.",
            *compiler_notes(code.launches),
        ]
        profile.compilers = sorted({step.program.compiler for step in code.launches})
        return Measurement(profile, ptx_files(code.launches))

    def resample(self, job: Job) -> Profile:
        return self._profile(self._processes.compiler.compile(job, self.device, self.settings.timeout_s))

    def alternate(self, before: Job, after: Job, most: int) -> Alternation:
        codes = self._compile(before, after)
        with self.exclusive():
            alternation: Alternation = self._call("alternate", codes, most)[0]
        return alternation

    def inspect(self, job: Job, measurement: Measurement) -> Measurement:
        return self._inspector.inspect(job, measurement, self._processes.compiler, self._processes.sessions)

    def versions(self) -> dict[str, str]:
        known = {"cuda": self.gpu.cuda_version, "driver": self.gpu.driver_version, "nvrtc": nvrtc.release()}
        return {name: version for name, version in known.items() if version}

    def close(self) -> None:
        if processes := _processes.pop(self._key, None):
            processes.close()

    @property
    def _processes(self) -> _Processes:
        if self._key not in _processes:
            _processes[self._key] = _Processes(self.settings.runner.gpu)
        return _processes[self._key]

    @cached_property
    def _inspector(self) -> Inspector:
        return Inspector(self.settings, self.device, self.gpu, self.exclusive)

    def _compile(self, *jobs: Job) -> list[Code]:
        """Compiling needs no GPU, so it is done before waiting for one, and while the context opens."""
        processes, timeout_s = self._processes, self.settings.timeout_s
        processes.compiler.expect(jobs, self.device, timeout_s)
        if not (processes.is_open or self.gpu.is_exclusive):
            with self.exclusive():
                processes.open(timeout_s)
        return [processes.compiler.compile(job, self.device, timeout_s) for job in jobs]

    def _profile(self, code: Code) -> Profile:
        profile: Profile
        profile, first_try = self._call("measure", [code])
        if first_try:
            profile.warnings.append(f"It passed in a fresh worker, after this in a used one: {first_try}")
        return profile

    def _call(self, task: str, codes: Sequence[Code], *args: Any) -> tuple[Any, VariantError | None]:
        timeout_s = self.settings.timeout_s * len(codes) + self.settings.timing.sustain_s
        return self._processes.call(
            codes, task, self.gpu, self.device, self.settings, *args, timeout_s=timeout_s
        )


# These two import CuPy, which the main process is spared.


def _open(gpu: query.PresentGpu) -> None:
    from ado.measure.cuda import worker

    worker.open_context(gpu)


def _serve(
    codes: Sequence[Code], task: str, gpu: query.PresentGpu, device: Device, settings: Settings, *args: Any
) -> Any:
    from ado.measure.cuda import timing, worker

    return worker.serve(getattr(timing, task), worker.Setup(gpu, device, settings), codes, *args)

"""The `cuda` runner's side in the main process, which never starts CUDA."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property

from ado.analysis.statistics import Alternation
from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cuda import query
from ado.measure.cuda.code import Code
from ado.measure.cuda.faults import ask_emulator
from ado.measure.cuda.inspection import Inspector
from ado.measure.cuda.processes import Processes
from ado.measure.launches.prepare import compiler_notes, ptx_files
from ado.measure.memory import require_host_memory, require_memory
from ado.measure.sources import before_a_fork, libraries_in
from ado.measure.timed import TimedRunner
from ado.model.job import Job, buffers_of
from ado.model.profile import Profile
from ado.model.resolve import at, resize
from ado.model.spec import Found
from ado.system.errors import AdoError, InputError, VariantError
from ado.toolchain import nvrtc

_CONTEXT_BYTES = 512 << 20  # roughly what a context and the staging of transfers take


_processes: dict[tuple[int, str | None], Processes] = {}


class CudaRunner(TimedRunner):
    target = "cuda"

    @staticmethod
    def worker_modules(libraries: Sequence[str]) -> tuple[str, ...]:
        return (*query.PRELOAD, *before_a_fork(libraries))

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

    def find_arguments(self, job: Job, asks_first: bool) -> Found:
        processes = self._processes
        # Both take seconds to start, and need nothing that is found here.
        processes.compiler.expect([], self.device, self.settings.timeout_s)
        if self.settings.ncu.points != "none" and (ncu := self._inspector.expect(processes.sessions)):
            ncu.orders.expect(self.libraries)
        with self.exclusive():
            return processes.find_arguments(job, self.settings, asks_first)

    def exclusive(self) -> AbstractContextManager[None]:
        return self._processes.exclusive()

    def expect(self, timed: Sequence[Job], inspected: Sequence[Job] = ()) -> None:
        jobs = [job for job in timed if not job.skip_reason]
        if self.settings.ncu.size:
            with suppress(AdoError):
                jobs += [resize(job, self.settings.ncu.size) for job in inspected if not job.skip_reason]
        jobs = [job for job in jobs if not job.is_open]
        processes = self._processes
        processes.compiler.expect(jobs, self.device, self.settings.timeout_s)
        ncu = (
            self._inspector.expect(processes.sessions) if any(not j.skip_reason for j in inspected) else None
        )
        if ncu:
            ncu.orders.expect(libraries_in(inspected[0]))
        if jobs:
            processes.warm_up(jobs[0], self.device, self.settings, ncu)

    def measure(self, job: Job) -> Measurement:
        (code,) = self._compile(job := self.fit(job))
        with self._explained(job), self.exclusive():
            profile = self._profile(code)
        metrics, launches = profile.metrics, profile.launches
        if len(launches) == 1 and metrics.share_in_kernels() == 1:
            launches[0].metrics.put("time.p50_us", metrics.get("time.p50_us"), "measured")
        if launches:
            longest = max(
                launches,
                key=lambda one: one.metrics.get("time.p50_us") or one.metrics.get("time.kernel_us") or 0,
            )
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
        profile.compilers = sorted({*profile.compilers, *(step.program.compiler for step in code.launches)})
        return Measurement(profile, ptx_files(code.launches))

    def check(self, job: Job) -> None:
        codes = self._compile(job := self.fit(job))
        with self._explained(job), self.exclusive():
            self._processes.call("check", codes, self.device, self.settings)

    @contextmanager
    def _explained(self, job: Job) -> Iterator[None]:
        try:
            yield
        except VariantError as error:
            if job.launches and (found := ask_emulator(job, self.device, self.settings)):
                error.args = (f"{error}; {found}",)
            raise

    def resample(self, job: Job) -> Profile:
        return self._profile(self._as_timed(job))

    def alternate(self, before: Job, after: Job, most: int) -> Alternation:
        codes = list(map(self._tuned, self._compile(self.fit(before), self.fit(after))))
        with self.exclusive():
            alternation: Alternation = self._processes.call(
                "alternate", codes, self.device, self.settings, most
            )[0]
        return alternation

    def inspect(self, job: Job, measurement: Measurement) -> Measurement:
        self._processes.wait_until_warm()
        return self._inspector.inspect(job, measurement, self._as_timed, self._processes.sessions)

    def versions(self) -> dict[str, str]:
        known = {"cuda": self.gpu.cuda_version, "driver": self.gpu.driver_version, "nvrtc": nvrtc.release()}
        return {name: version for name, version in known.items() if version}

    def close(self) -> None:
        if processes := _processes.pop(self._key, None):
            processes.close()

    @property
    def _processes(self) -> Processes:
        if self._key not in _processes:
            _processes[self._key] = Processes(self.settings.runner.gpu, self.preload)
        return _processes[self._key]

    @cached_property
    def _inspector(self) -> Inspector:
        return Inspector(self.settings, self.device, self.gpu, self.exclusive)

    def _compile(self, *jobs: Job) -> list[Code]:
        """Compiling needs no GPU, so it is done before waiting for one."""
        processes, timeout_s = self._processes, self.settings.timeout_s
        processes.compiler.expect(jobs, self.device, timeout_s)
        return [processes.compiler.compile(job, self.device, timeout_s) for job in jobs]

    def _tuned(self, code: Code) -> Code:
        return self._processes.tunings.added_to(code, self.device) if code.job.function else code

    def _as_timed(self, job: Job) -> Code:
        return self._tuned(*self._compile(self.fit(job)))

    def _profile(self, code: Code) -> Profile:
        profile: Profile
        (profile, tuned), first_try = self._processes.call("measure", [code], self.device, self.settings)
        self._processes.tunings.note(code.job, self.device, tuned)
        if first_try:
            profile.warnings.append(f"It passed in a fresh worker, after this in a used one: {first_try}")
        return profile

"""The `cpu` runner's side in the main process."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

from ado.analysis.roofline import Placement, is_above_roof
from ado.analysis.statistics import (
    Alternation,
    Round,
    is_settled,
    paired_speedup,
    quietest_stretch,
    summarize,
)
from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cpu.execution import time_job
from ado.measure.cpu.machine import PRELOAD, this_machine, thread_count
from ado.measure.memory import require_host_memory
from ado.measure.timed import Quota, TimedRunner
from ado.model.job import Job
from ado.model.profile import Profile
from ado.system.files import host_lock

_MOST_RESAMPLES = 10_000
_ROUNDS_PER_LOOK = 5


class CpuRunner(TimedRunner):
    target = "cpu"
    times_the_host = True
    _roofs_checked = False

    @staticmethod
    def worker_modules(libraries: Sequence[str]) -> tuple[str, ...]:
        return (*PRELOAD, *libraries)

    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        return this_machine(thread_count(self.settings.runner.threads))

    def admit(self, job: Job) -> None:
        require_host_memory(job)

    def measure(self, job: Job) -> Measurement:
        job, timing = self.fit(job), self.settings.timing
        quota = Quota.for_each_process(timing)
        with self.exclusive():
            profile, backed_us = self._in_worker(job, quota, None)
            for _ in range(timing.processes - 1):
                more, backed_us = self._in_worker(job, quota, backed_us)
                profile.samples_us += more.samples_us
        summarize(profile, timing.samples)
        profile.metrics.put("time.processes", timing.processes, "measured")
        measurement = Measurement(profile)
        # A shared machine may have been busy when its roofs were measured.
        if not self._roofs_checked and self._beats_roofs(job, measurement):
            self._roofs_checked = True
            self.device = this_machine(thread_count(self.settings.runner.threads), again=True)
        return measurement

    def check(self, job: Job) -> None:
        with self.exclusive():
            self._in_worker(job, Quota(1, 0, least=1), None)

    def _beats_roofs(self, job: Job, measurement: Measurement) -> bool:
        roofs, time_us = self.device.roofs, measurement.profile.metrics.values["time.p50_us"]
        bandwidth = roofs.gbps["dram"] if self.settings.cache == "cold" else max(roofs.gbps.values())
        peak = roofs.tflops.get(job.precision, math.inf)
        return is_above_roof(Placement(job.flops or 0, job.bytes, time_us, peak, bandwidth).pct_of_roof)

    def alternate(self, before: Job, after: Job, most: int) -> Alternation:
        """In pairs of fresh processes, since one process's luck with its memory lasts as long as it does."""
        rounds: list[Round] = []
        backed: list[float | None] = [None, None]
        with self.exclusive():
            while len(rounds) < most:
                pair: Round = ([], [])
                # Swapping the order cancels any edge that going first or second gives.
                for side in (1, 0) if len(rounds) % 2 else (0, 1):
                    profile, backed[side] = self._in_worker((before, after)[side], self._short, backed[side])
                    pair[side].extend(quietest_stretch(profile.samples_us[0]))
                rounds.append(pair)
                is_look = len(rounds) % _ROUNDS_PER_LOOK == 0
                if is_look and is_settled(paired_speedup(rounds), late=2 * len(rounds) >= most):
                    break
        return Alternation(rounds, f"{len(rounds)} interleaved pairs of processes")

    def resample(self, job: Job) -> Profile:
        return self._in_worker(job, self._short, None)[0]

    @property
    def _short(self) -> Quota:
        """The warm-up is sampled too, which gives more chances of a quiet stretch for the same time."""
        timing = self.settings.timing
        return Quota(_MOST_RESAMPLES, timing.warmup_s + timing.budget_s / 100, least=1)

    def _in_worker(self, job: Job, quota: Quota, backed_us: float | None) -> tuple[Profile, float]:
        settings = self.settings
        evict_bytes = 2 * self.device.cache_bytes if settings.cache == "cold" else 0
        threads = thread_count(settings.runner.threads)
        return self.in_worker(time_job, self.fit(job), settings.seed, threads, evict_bytes, quota, backed_us)

    def exclusive(self) -> AbstractContextManager[None]:
        return host_lock("CPU")

"""What the `cpu` and `cuda` runners share: check, time in several processes, check again."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

import numpy as np

from ado.analysis.statistics import Alternation, Round, paired_speedup, quietest_stretch, summarize
from ado.analysis.verdict import is_settled
from ado.measure.base import Measurement, Runner
from ado.measure.checking import Checker
from ado.measure.data import HostData, make_data
from ado.measure.sampling import Quota, collect_samples
from ado.model.job import Job
from ado.model.profile import Profile
from ado.model.settings import Settings
from ado.system import workers

_MOST_RESAMPLES = 10_000


class Execution(Protocol):
    """A job with its buffers in place, inside a worker: the only part that touches a device."""

    def run(self) -> Mapping[str, np.ndarray]:
        """Restore every buffer that is not an input, call once, and return all buffers on the host."""

    def sample(self) -> float | None:
        """Time one call in µs, with the cache mode and the resets it needs. None discards the sample."""

    def describe(self, thorough: bool) -> Profile:
        """What else is known after timing. Only the first process of a run is asked to be thorough."""


class TimedRunner(Runner):
    preload: ClassVar[tuple[str, ...]]

    @abstractmethod
    def opener(self) -> Callable[[Job, HostData], Execution]:
        """Makes an `Execution` in the worker, so it must be picklable."""

    @abstractmethod
    def exclusive(self) -> AbstractContextManager[None]:
        """Keeps other ado processes off the hardware."""

    def measure(self, job: Job) -> Measurement:
        timing = self.settings.timing
        samples, budget_s = math.ceil(timing.samples / timing.processes), timing.budget_s / timing.processes
        quota = Quota(samples, budget_s, warmup_s=timing.warmup_s)
        with self.exclusive():
            profile = self._in_worker(job, quota, check=True)
            for _ in range(timing.processes - 1):
                more = self._in_worker(job, quota, check=False)
                profile.samples_us += more.samples_us
                profile.disturbances += [
                    text for text in more.disturbances if text not in profile.disturbances
                ]
                if discarded := more.metrics.get("time.discarded"):
                    total = discarded + (profile.metrics.get("time.discarded") or 0)
                    profile.metrics.put("time.discarded", total, "measured")
        summarize(profile, wanted=timing.samples)
        return Measurement(profile)

    def alternate(self, before: Job, after: Job, most: int) -> Alternation:
        rounds: list[Round] = []
        disturbances: list[str] = []
        with self.exclusive():
            while len(rounds) < most:
                # Swapping the order cancels any edge that going first or second gives.
                order = 1 if len(rounds) % 2 == 0 else -1
                old, new = [self.resample(job) for job in (before, after)[::order]][::order]
                rounds.append((quietest_stretch(old.samples_us[0]), quietest_stretch(new.samples_us[0])))
                disturbances += old.disturbances + new.disturbances
                is_look = len(rounds) % 5 == 0
                if is_look and is_settled(paired_speedup(rounds), late=2 * len(rounds) >= most):
                    break
        return Alternation(rounds, disturbances)

    def resample(self, job: Job) -> Profile:
        """A short timing in one fresh process, for one side of an interleaved comparison.

        The warm-up is sampled too, which gives more chances of a quiet stretch for the same time.
        The caller holds `exclusive()` across both sides.
        """
        timing = self.settings.timing
        quota = Quota(_MOST_RESAMPLES, timing.warmup_s + timing.budget_s / 100, least=1)
        return self._in_worker(job, quota, check=False)

    def _in_worker(self, job: Job, quota: Quota, check: bool) -> Profile:
        arguments = (self.opener(), job, self.settings, quota, check)
        return workers.call(time_job, *arguments, timeout_s=self.settings.timeout_s, preload=self.preload)


def time_job(
    opener: Callable[[Job, HostData], Execution], job: Job, settings: Settings, quota: Quota, check: bool
) -> Profile:
    data = make_data(job, settings.seed)
    checker = Checker(job, data, settings.seed, lambda *given: opener(*given).run()) if check else None
    execution = opener(job, data)
    if checker:
        checker.check(execution.run())
    samples, discarded = collect_samples(execution.sample, quota, time.perf_counter)
    profile = execution.describe(thorough=check)
    profile.samples_us = [samples]
    if discarded:
        profile.metrics.put("time.discarded", discarded, "measured")
    if checker:
        checker.check(execution.run(), " after timing, though the first call was right")
        profile.metrics.update(checker.metrics())
        profile.notes += checker.notes
    return profile

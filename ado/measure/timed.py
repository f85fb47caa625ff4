"""What the `cpu` and `cuda` runners share: calls that are all alike, and a rule for when to stop timing.

Every call gets inputs that the variant has not seen, and poisoned outputs. Which calls are held against
the reference is settled afterwards, fastest first, so a call that skips its work picks itself out.
"""

import bisect
import itertools
import math
import random
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from ado.analysis.statistics import is_steady
from ado.measure.base import Runner
from ado.measure.checking import Checker, Results
from ado.measure.data import FIRST, SECRET, VARIED, Draw, Inputs, has_varied_rows, inputs_of
from ado.model.job import Job
from ado.model.profile import Profile
from ado.model.settings import Timing
from ado.system.errors import VariantError
from ado.system.workers import extend_deadline

_KEPT_BYTES = 512 << 20
_MOST_KEPT = 400
_SECRET_CHANCE = 1 / 6
_BACKED = 0.9  # a call this close to a checked one gained nothing worth a reference's time
_SLOW_REFERENCE_S = 0.1
_MOST_DISCARDS = 50
_MOST_SAMPLES = 100  # of one process, where noise decides
_LEAST_SAMPLES = 10
_LEAST_SPAN_S = 0.1  # after which three samples will do


class TimedRunner(Runner):
    @abstractmethod
    def exclusive(self) -> AbstractContextManager[None]:
        """Keeps other ado processes off the hardware."""

    @abstractmethod
    def resample(self, job: Job) -> Profile:
        """One more short timing. The caller holds `exclusive()`."""


class Execution(Protocol):
    """A job with its buffers in place, inside a worker: the only part that touches a device."""

    def call(self, draw: Draw) -> float | None:
        """Fill the buffers, and time one call in µs. None discards the sample."""

    def results(self) -> Results:
        """Of the last call, as they were when it ended. Later calls leave them alone."""

    def require_intact(self, draw: Draw) -> None:
        """Raise `WrongResult` if the last call wrote to what is not its to write."""


class Trial:
    """One variant's calls, and the checks that back their times."""

    def __init__(
        self, execution: Execution, inputs: Inputs, checker: Checker, check_s: float, secret: bool = False
    ) -> None:
        """`check_s` may be spent on calls that need no check. With `secret`, one call at random gets the
        SECRET draw, whose results `inputs` keeps, so that most variants need no reference of their own."""
        self.execution, self.inputs, self.checker, self.check_s = execution, inputs, checker, check_s
        self.backed_us = math.inf  # the time of the fastest timed call that was found right
        self._secret = secret
        # Not from the seed, or what a variant saved to disk in one run would serve it in the next.
        self._numbers = itertools.count(random.SystemRandom().randrange(SECRET + 1, 1 << 31))
        self._kept: list[tuple[float, Results, Draw]] = []
        self._room = min(_MOST_KEPT, max(1, _KEPT_BYTES // checker.job.footprint))

    def start(self, check: bool = True, has_tuned: Callable[[], bool] = bool) -> None:
        """The first call compiles and faults pages in, so its time says nothing.

        One that `has_tuned` ran its kernels many times over, so its result says nothing either.
        """
        if check:
            self._call_and_check(FIRST, has_tuned)
        else:
            self.execution.call(self.next_draw())

    def check_varied(self) -> None:
        if any(map(has_varied_rows, inputs_of(self.checker.job).values())):
            self._call_and_check(VARIED)

    def report(self, profile: Profile) -> None:
        self.checker.report(profile)
        if self.checker.job.function and self.inputs.are_fixed:
            profile.warnings.append(
                "The inputs are the same in every call, so a remembered result would pass."
            )
        elif self.inputs.made.are_reused:
            profile.notes.append(
                "The inputs are slow to make, so the timed calls took turns with a few draws."
            )

    def next_draw(self) -> Draw:
        return self.inputs.draw(next(self._numbers))

    def sample(self) -> float | None:
        is_secret = self._secret and random.SystemRandom().random() < _SECRET_CHANCE
        draw = self.inputs.draw(SECRET) if is_secret else self.next_draw()
        elapsed = self.execution.call(draw)
        if is_secret:
            self._secret = False
            self._check_now(draw)
            self.backed_us = min(self.backed_us, elapsed or math.inf)
        elif elapsed is not None and (len(self._kept) < self._room or elapsed < self._kept[-1][0]):
            del self._kept[self._room - 1 :]
            bisect.insort(self._kept, (elapsed, self.execution.results(), draw), key=lambda kept: kept[0])
            if self._kept[0][2] is draw:
                self.execution.require_intact(draw)
        return elapsed

    def settle(self) -> None:
        """Check the calls since the last time: the fastest, unless one as fast was right, then what fits."""
        deadline = time.perf_counter() + self.check_s
        kept, self._kept = self._kept, []
        while kept:
            elapsed, results, draw = kept.pop(0)
            is_affordable = time.perf_counter() + self.inputs.reference_s < deadline
            if elapsed >= _BACKED * self.backed_us and not is_affordable:
                return
            self._check(results, draw)
            self.backed_us = min(self.backed_us, elapsed)

    def _call_and_check(self, number: int, is_void: Callable[[], bool] = bool) -> None:
        draw = self.inputs.draw(number)
        self._expect(draw)  # before the variant could tamper with the reference
        self.execution.call(draw)
        if is_void():
            self.execution.call(draw)
        self._check_now(draw)

    def _check_now(self, draw: Draw) -> None:
        results = self.execution.results()
        self.execution.require_intact(draw)
        self._check(results, draw)

    def _check(self, results: Results, draw: Draw) -> None:
        self._expect(draw)
        self.checker.check(results, draw)

    def _expect(self, draw: Draw) -> None:
        if draw.expected is None:
            if _SLOW_REFERENCE_S < self.inputs.reference_s < math.inf:
                extend_deadline(2 * self.inputs.reference_s)
            start = time.perf_counter()
            self.checker.expect(draw)
            self.inputs.reference_s = min(self.inputs.reference_s, time.perf_counter() - start)


class Quota(NamedTuple):
    """After `warmup_s`, stop at `samples` or else when the noise is low. `budget_s` ends it at `least`."""

    samples: int | None
    budget_s: float
    least: int = 2
    warmup_s: float = 0.0

    @classmethod
    def for_each_process(cls, timing: Timing) -> "Quota":
        samples = timing.samples and math.ceil(timing.samples / timing.processes)
        return cls(samples, timing.budget_s / timing.processes, warmup_s=timing.warmup_s)


def collect_samples(
    sample: Callable[[], float | None], quota: Quota, clock: Callable[[], float] = time.perf_counter
) -> tuple[list[float], int]:
    """The samples, and how many the device discarded."""
    start = clock()
    while clock() - start < quota.warmup_s:
        sample()
    samples: list[float] = []
    discarded = 0
    start = clock()
    while len(samples) < (quota.samples or _MOST_SAMPLES):
        spent = clock() - start
        if spent >= quota.budget_s and (len(samples) >= quota.least or discarded >= _MOST_DISCARDS):
            break
        enough = len(samples) >= (3 if spent >= _LEAST_SPAN_S else _LEAST_SAMPLES)
        if quota.samples is None and enough and is_steady(samples):
            break
        if (value := sample()) is None:
            discarded += 1
        else:
            samples.append(value)
    if not samples:
        raise VariantError(f"all {discarded} samples were discarded because the device was throttled")
    return samples, discarded

"""What the worker does for one job: run it whole if it is short enough, or else sample it."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from ado.emulator import SourceLine
from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.checking import Checker, require_inputs_intact
from ado.measure.data import FIRST, VARIED, Conversion, Draw, Inputs, has_varied_rows
from ado.measure.emulated.counting import count_sampled, count_whole, forecast, run_uncounted
from ado.measure.emulated.demand import Tally
from ado.measure.emulated.profiles import build_profile
from ado.measure.emulated.session import LoadedJob, OverBudget, prepare_launches
from ado.measure.emulated.stand_ins import stand_in_buffers
from ado.measure.launches.prepare import compiler_notes, ptx_files
from ado.measure.memory import require_host_memory
from ado.measure.python.finding import closed
from ado.model.expr import evaluate, names_in
from ado.model.job import Job
from ado.model.resolve import resize, resolve
from ado.model.settings import Settings
from ado.system.errors import InputError, Skipped, VariantError
from ado.system.units import format_size
from ado.system.workers import extend_deadline

T = TypeVar("T")

_CHECK_SHARE = 8  # a check at a smaller size aims at this part of the limit
_SMALL_BYTES = 64 << 20


def emulate(job: Job, device: Device, settings: Settings, check: bool) -> Measurement:
    if job.spec.found and job.spec.found.on_gpu:
        job = closed(job, settings.seed, again=True)
    return _Emulation(job, device, settings).measure(check)


class _Emulation:
    def __init__(self, job: Job, device: Device, settings: Settings) -> None:
        self.job, self.device, self.seed = job, device, settings.seed
        self.limit = settings.runner.max_instructions
        self.hot = settings.cache == "hot"
        self.steps = prepare_launches(job, device)
        self.warnings: dict[str, None] = {}
        self.checked_wraps: set[SourceLine] | None = None  # None until a smaller size is checked
        pilot = self._stand_in_session()
        self.costs = forecast(pilot)
        self.excess = sum(self.costs) / pilot.limit  # over 1, the job is too long to run whole

    def measure(self, check: bool) -> Measurement:
        tallies, checker = (self._checked_whole() if check else None) or (None, None)
        if check and checker is None:
            checker = self._check_smaller()
        profile = build_profile(self.job, self.device, self.steps, tallies or self._count(), self.hot)
        if checker:
            checker.report(profile, "counted")
            self.conversion.report(profile)
        if checker and checker.job.size != self.job.size:
            profile.details["check_size"] = checker.job.size
            profile.notes.append(f"Checked at {format_size(checker.job.size)}, not at the full size.")
        profile.warnings += self.warnings
        profile.notes += compiler_notes(self.steps)
        profile.compilers = sorted({step.program.compiler for step in self.steps})
        return Measurement(profile, ptx_files(self.steps))

    def _checked_whole(self) -> tuple[list[Tally], Checker] | None:
        if self.excess > 1 or not _fits(self.job):
            return None
        try:
            return self._check(self.job, lambda session: count_whole(session, self.hot))
        except OverBudget:
            return None

    def _check_smaller(self) -> Checker:
        for job in smaller_jobs(self.job, min(0.5, 1 / (_CHECK_SHARE * max(self.excess, 1e-9))), self.seed):
            if not _fits(job):
                continue
            try:
                _, checker = self._check(job, run_uncounted)
            except OverBudget:
                continue
            except InputError as error:
                if not any(buffer.init and buffer.init.file for buffer in job.buffers.values()):
                    raise
                raise Skipped(f"{self._uncheckable()}: at {format_size(job.size)}, {error}") from None
            except VariantError as error:
                where = f"at {format_size(job.size)}, the size for checking"
                hint = "" if job.spec.check_size else " (set check_size if the kernel cannot take it)"
                raise type(error)(f"{error}, {where}{hint}") from None
            return checker
        raise Skipped(f"{self._uncheckable()}: no smaller size meets its constraints")

    def _uncheckable(self) -> str:
        return (
            f"{self.job.variant} is too long to check whole; set check_size or raise runner.max_instructions"
        )

    def _count(self) -> list[Tally]:
        if self.excess <= 1 and _fits(self.job):
            try:
                return count_whole(self._stand_in_session(), self.hot)
            except OverBudget:
                pass  # later blocks were longer than the first, so sample after all
        session = self._stand_in_session(watches_indices=self.checked_wraps is not None)
        # Arithmetic that wraps at the checked size too, as a hash does, is known to give the right result.
        session.harmless_wraps = self.checked_wraps
        tallies = count_sampled(session, self.costs, self.hot)
        self.warnings |= session.warnings
        return tallies

    def _check(self, job: Job, run: Callable[[LoadedJob], T]) -> tuple[T, Checker]:
        """Returns what `run` made of the first draw."""
        inputs, conversion = Inputs(job, self.seed), Conversion(job, self.seed)
        checker = Checker(job, self._run_once, self.seed)

        def load(draw: Draw) -> LoadedJob:
            return LoadedJob(job, self.device, conversion.buffers(draw), self.limit, job is not self.job)

        def begin_varied() -> tuple[Draw, LoadedJob, Future[object]]:
            session = load(draw := inputs.draw(VARIED))
            return draw, session, _in_a_thread(partial(run_uncounted, session, quiet=True))

        def verify(draw: Draw, session: LoadedJob) -> None:
            self.warnings |= session.warnings
            if job is not self.job:
                self.checked_wraps = {*(self.checked_wraps or ()), *session.wraps}
            require_inputs_intact(job, session.buffers, conversion.initial(draw))
            checker.check(session.buffers, draw)

        start, varies = time.perf_counter(), any(map(has_varied_rows, job.buffers.values()))
        checker.expect(draw := inputs.draw(FIRST))
        session = load(draw)
        begun = begin_varied() if varies and _has_room_for_two(job) else None
        outcome = run(session)
        verify(draw, session)
        for index in sorted(session.signalling):
            LoadedJob(job, self.device, conversion.buffers(draw), self.limit).check_backwards(index)
        del draw, session  # a large job's memory is needed for the next
        if varies:
            extend_deadline(time.perf_counter() - start)
            draw, session, running = begun or begin_varied()
            running.result()
            verify(draw, session)
        self.conversion = conversion
        return outcome, checker

    def _run_once(self, job: Job, draw: Draw) -> Mapping[str, np.ndarray]:
        if job.function:
            raise Skipped(
                f"the kernel has no reference, and the emulator cannot run {job.variant} in its place: "
                "make that function the reference too"
            )
        buffers = Conversion(job, self.seed).buffers(draw)
        return run_uncounted(LoadedJob(job, self.device, buffers, self.limit), quiet=True)

    def _stand_in_session(self, watches_indices: bool = False) -> LoadedJob:
        return LoadedJob(
            self.job, self.device, stand_in_buffers(self.job, self.seed), self.limit, watches_indices
        )


def _has_room_for_two(job: Job) -> bool:
    """For two draws at once: the engine lets go of the GIL, but each has its own buffers and shadows."""
    return job.footprint <= _SMALL_BYTES and len(os.sched_getaffinity(0)) > 1


def _in_a_thread(function: Callable[[], T]) -> Future[T]:
    """Nothing waits for it unless asked, so an earlier fault is reported at once."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def _fits(job: Job) -> bool:
    try:
        require_host_memory(job)
    except InputError:
        return False
    return True


def smaller_jobs(job: Job, share: float, seed: int = 0) -> Iterator[Job]:
    """The config's `check_size`, then ever smaller sizes, the first with at most `share` of the work."""
    wanted = share * _work(job)
    current: Job | None = job
    if job.spec.check_size:
        current = closed(resize(job, job.spec.check_size), seed)
        if current.skip_reason:
            raise InputError(f"the check_size of {job.kernel} {current.skip_reason}")
        yield current
        wanted = min(wanted, _work(current) / 4)
    while current and (current := _shrink(current, seed)):
        if _work(current) <= wanted:
            yield closed(current, seed)
            wanted = _work(current) / 4


def _work(job: Job) -> float:
    return job.flops or job.footprint


def _shrink(job: Job, seed: int) -> Job | None:
    """Cut the largest size that can be cut. Sizes that the config derives from others follow them."""
    free = {name: value for name, value in job.size.items() if not _is_derived(job, name)}
    # A param that follows from a size makes other code, so that size is cut last.
    in_code = {name for formula in job.formulas.values() for name in names_in(formula)}
    for name in sorted(free, key=lambda name: (name in in_code, -free[name])):
        for value in _candidates(free[name]):
            try:
                smaller = resolve(job.spec, job.variant, job.target, free | {name: value}, job.written_params)
                smaller = smaller if smaller.flops else closed(smaller, seed)
            except InputError:
                continue
            if smaller.skip_reason is None and _work(smaller) < _work(job):
                return smaller
    return None


def _candidates(size: int) -> list[int]:
    """Taking off a power of two keeps the remainder by any tile, so that an awkward size stays awkward."""
    return [size - (1 << (size // 2).bit_length() - 1), size // 2] if size > 1 else []


def _is_derived(job: Job, name: str) -> bool:
    expression = job.spec.size[name]
    try:
        evaluate(expression, {})
    except InputError:
        return evaluate(expression, job.size) == job.size[name]
    return False

"""What the worker does for one job: run it whole if it is short enough, or else sample it."""

from collections.abc import Mapping

import numpy as np

from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.checking import Checker
from ado.measure.data import HostData, make_data
from ado.measure.emulated.profiles import build_profile
from ado.measure.emulated.sampling import count_sampled, forecast
from ado.measure.emulated.session import OverBudget, Session, prepare_launches
from ado.measure.emulated.shrinking import smaller_jobs
from ado.measure.emulated.stand_ins import stand_in_buffers
from ado.measure.emulated.tally import Tally
from ado.measure.emulated.whole import count_whole, open_session, run_uncounted
from ado.measure.launches.prepare import compiler_notes, ptx_files
from ado.measure.memory import require_host_memory
from ado.model.job import Job
from ado.model.settings import Settings
from ado.system.errors import InputError, Skipped, VariantError
from ado.system.units import format_size

_CHECK_SHARE = 8  # a check at a smaller size aims at this part of the limit


def emulate(job: Job, device: Device, settings: Settings, check: bool) -> Measurement:
    return _Emulation(job, device, settings).measure(check)


class _Emulation:
    def __init__(self, job: Job, device: Device, settings: Settings) -> None:
        self.job, self.device, self.seed = job, device, settings.seed
        self.limit = settings.runner.max_instructions
        self.hot = settings.cache == "hot"
        self.steps = prepare_launches(job, device)
        pilot = self._stand_in_session()
        self.costs = forecast(pilot)
        self.excess = sum(self.costs) / pilot.limit  # over 1, the job is too long to run whole

    def measure(self, check: bool) -> Measurement:
        tallies, checker = (self._checked_whole() if check else None) or (None, None)
        if check and checker is None:
            checker = self._check_smaller()
        profile = build_profile(self.job, self.device, self.steps, tallies or self._count())
        if checker:
            profile.metrics.update(checker.metrics("counted"))
            profile.notes += checker.notes
        if checker and checker.job.size != self.job.size:
            profile.details["check_size"] = checker.job.size
            profile.notes.append(f"Checked at {format_size(checker.job.size)}, not at the full size.")
        profile.notes += compiler_notes(self.steps)
        return Measurement(profile, ptx_files(self.steps))

    def _checked_whole(self) -> tuple[list[Tally], Checker] | None:
        if self.excess > 1 or not _fits(self.job):
            return None
        try:
            checker = self._checker(self.job)
            session = open_session(self.job, checker.data, self.device, self.limit)
            tallies = count_whole(session, self.hot)
        except OverBudget:
            return None
        checker.check(session.buffers)
        return tallies, checker

    def _check_smaller(self) -> Checker:
        for job in smaller_jobs(self.job, min(0.5, 1 / (_CHECK_SHARE * max(self.excess, 1e-9)))):
            if not _fits(job):
                continue
            try:
                checker = self._checker(job)
                checker.check(self._run_once(job, checker.data))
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
        return count_sampled(self._stand_in_session(), self.costs, self.hot)

    def _checker(self, job: Job) -> Checker:
        return Checker(job, make_data(job, self.seed), self.seed, self._run_once)

    def _run_once(self, job: Job, data: HostData) -> Mapping[str, np.ndarray]:
        return run_uncounted(open_session(job, data, self.device, self.limit))

    def _stand_in_session(self) -> Session:
        return Session(self.job, self.device, stand_in_buffers(self.job, self.seed), self.limit)


def _fits(job: Job) -> bool:
    try:
        require_host_memory(job)
    except InputError:
        return False
    return True

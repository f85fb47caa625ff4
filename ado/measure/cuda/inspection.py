"""Add counters to a timed run: ncu's, or the emulator's where ncu is absent or forbidden."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from ado.hardware.device import Device
from ado.measure.base import Measurement
from ado.measure.cuda import target
from ado.measure.emulated.runner import EmulatorRunner
from ado.model.job import Job
from ado.model.metrics import Metrics
from ado.model.profile import Profile
from ado.model.resolve import resize
from ado.model.settings import Settings
from ado.ncu.driver import Ncu, NcuError, find_ncu
from ado.system.errors import AdoError, DeadlineExceeded, Skipped, VariantError
from ado.system.units import format_size

log = logging.getLogger(__name__)

REPORT = "profile.ncu-rep"

# The metrics that still mean something beside a timing at another size.
_SIZE_FREE_SUFFIXES = ("_pct",)
_SIZE_FREE_PREFIXES = ("stall.", "warp.")


class Inspector:
    """One for a whole sweep, so that ncu is probed once and its absence is told once."""

    def __init__(
        self,
        settings: Settings,
        device: Device,
        index: int,
        exclusive: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.settings, self.device, self.index, self.exclusive = settings, device, index, exclusive
        self._obstacle: NcuError | None = None

    def inspect(self, job: Job, measurement: Measurement) -> Measurement:
        result = Measurement(measurement.profile.model_copy(deep=True), dict(measurement.files))
        try:
            self._with_ncu(job, result)
        except AdoError as error:
            if isinstance(error, NcuError) and error.permanent:
                self._give_up(error)
                result.profile.notes.append(f"No counters were measured: {error.cause}.")
            else:
                result.profile.warnings.append(f"No counters were measured: {error}.")
            self._with_emulator(job, result.profile)
        return result

    def _give_up(self, error: NcuError) -> None:
        if self._obstacle is None:
            log.warning("counters will come from the emulator, since %s", error)
        self._obstacle = error

    @cached_property
    def _ncu(self) -> Ncu:
        try:
            ncu = find_ncu(self.settings.ncu.path)
            with self.exclusive():
                ncu.probe(target.probe_command(self.index), self.settings.ncu, target.environment())
        except NcuError as error:
            # What stops the smallest kernel stops every other.
            raise NcuError(error.cause, error.fix, permanent=True) from None
        return ncu

    def _with_ncu(self, job: Job, result: Measurement) -> None:
        if self._obstacle:
            raise self._obstacle
        ncu, settings = self._ncu, self.settings
        profiled = resize(job, settings.ncu.size)
        if profiled.skip_reason:
            raise Skipped(f"at ncu.size, {job.variant} {profiled.skip_reason}")
        log.info("profiling %s with ncu", job.variant)
        arch = self.device.gpu.arch if self.device.gpu else None
        with tempfile.TemporaryDirectory(prefix="ado-") as folder, self.exclusive():
            command = target.job_command(self.index, profiled, self.device, settings.seed, Path(folder))
            capture = ncu.profile(
                command, settings.ncu, arch=arch, cache=settings.cache, env=target.environment()
            )
        result.files[REPORT] = capture.report
        result.profile.details["ncu"] = {"version": ncu.version, "size": profiled.size}
        if profiled.size == job.size:
            _merge(result.profile, capture.sequence())
        else:
            _merge_shares(result.profile, capture.sequence())
            where = format_size(profiled.size)
            result.profile.notes.append(
                f"ncu ran at {where}: the shares and each launch's figures are of that size."
            )

    def _with_emulator(self, job: Job, profile: Profile) -> None:
        if not job.launches:
            return
        log.info("counting %s in the emulator", job.variant)
        try:
            counted = EmulatorRunner(self.settings, self.device, ()).count(job).profile
        except AdoError as error:
            # A race can give the right result on one GPU, and is still worth hearing of.
            is_bug = isinstance(error, VariantError) and not isinstance(error, Skipped | DeadlineExceeded)
            (profile.warnings if is_bug else profile.notes).append(f"The emulator gave no counters: {error}")
            return
        for metrics in (counted.metrics, *(launch.metrics for launch in counted.launches)):
            # Modelled bytes over modelled time would read as this run's bandwidth.
            metrics.values.pop("model.dram.gbps", None)
            metrics.origins.pop("model.dram.gbps", None)
        _merge(profile, counted)
        profile.notes.append("Counters are the emulator's; only the times without `model.` are the GPU's.")


def _merge(profile: Profile, other: Profile) -> None:
    """What the timed run knows stays as it is: its clock is not ncu's, nor are its roofs."""
    profile.metrics = _under(profile.metrics, other.metrics)
    if len(profile.launches) == len(other.launches):
        for timed, counted in zip(profile.launches, other.launches, strict=True):
            # A launch's shares are of its own duration, at the clock that it had then.
            timed.metrics.update(counted.metrics)
            timed.lines, timed.reads, timed.writes = counted.lines, counted.reads, counted.writes
    else:
        profile.launches = other.launches
    _add_remarks(profile, other)


def _merge_shares(profile: Profile, other: Profile) -> None:
    shares = Metrics()
    for reading in other.metrics.readings():
        if reading.name.endswith(_SIZE_FREE_SUFFIXES) or reading.name.startswith(_SIZE_FREE_PREFIXES):
            shares.put(*reading)
    profile.metrics = _under(profile.metrics, shares)
    profile.launches = other.launches
    _add_remarks(profile, other)


def _under(top: Metrics, bottom: Metrics) -> Metrics:
    return Metrics(values=bottom.values | top.values, origins=bottom.origins | top.origins)


def _add_remarks(profile: Profile, other: Profile) -> None:
    profile.notes += [note for note in other.notes if note not in profile.notes]
    profile.warnings += [warning for warning in other.warnings if warning not in profile.warnings]

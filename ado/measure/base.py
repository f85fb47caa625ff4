"""The interface that every runner offers, and the runners by name.

Each is imported on demand, since macOS lacks the CUDA packages.
"""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from ado.analysis.statistics import Alternation
from ado.hardware.device import Device
from ado.measure.python.finding import find
from ado.measure.sources import libraries_of, python_files, require_files
from ado.model.job import Job, Target
from ado.model.profile import Profile
from ado.model.resolve import at, resolve, with_sms
from ado.model.settings import RunnerName, Settings
from ado.model.spec import Found, KernelSpec
from ado.system import workers
from ado.system.errors import InputError, VariantError
from ado.system.files import digest
from ado.system.units import format_size

T = TypeVar("T")

_RUNNERS = {
    "cpu": "ado.measure.cpu.runner:CpuRunner",
    "cuda": "ado.measure.cuda.runner:CudaRunner",
    "emulator": "ado.measure.emulated.runner:EmulatorRunner",
}


@dataclass
class Measurement:
    profile: Profile
    files: dict[str, bytes] = field(default_factory=dict)  # artifacts by path


class Runner(ABC):
    """Lives in the main process, and does everything that could crash or hang in a worker."""

    target: ClassVar[Target]
    times_the_host: ClassVar[bool] = False  # so other work on this machine must wait while it measures

    def __init__(
        self,
        settings: Settings,
        device: Device | None,
        catalog: Sequence[Device],
        libraries: Sequence[str] = (),
    ) -> None:
        """`device` is the user's choice, if any, and `catalog` holds every device config.

        `libraries` are those that its jobs will need.
        """
        self.settings, self.libraries = settings, tuple(libraries)
        self.preload = self.worker_modules(libraries)
        self._found: dict[str, list[Found]] = {}
        self.device = self.find_device(device, catalog)

    @staticmethod
    def worker_modules(libraries: Sequence[str]) -> tuple[str, ...]:
        """Those that its workers start with."""
        return tuple(libraries)

    @abstractmethod
    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        """Raise `InputError` if this machine cannot serve."""

    def fit(self, job: Job) -> Job:
        """The job with this device's `sms` in its expressions, and if it is open, with its arguments."""
        job = with_sms(job, self.device.gpu.sms) if self.device.gpu else job
        if not job.is_open:
            return job
        assert job.spec.inputs
        require_files(job)
        files = [digest(path) for path in python_files(job.spec.inputs.path)]
        known = self._found.setdefault(repr((job.spec.inputs, files, job.spec.args)), [])
        fitting = (f for f in known if f.size == job.size and f.params.items() <= job.params.items())
        if (found := next(fitting, None)) is None:
            known.append(found := self._find(job))
        with at(f"kernel {job.kernel}"):
            return resolve(job.spec.with_found(found), job.variant, job.target, job.size, job.written_params)

    def find_arguments(self, job: Job, asks_first: bool) -> Found:
        return self.in_worker(find, job, self.settings.seed, "cpu", asks_first)

    def in_worker(self, function: Callable[..., T], *args: Any) -> T:
        return workers.call(function, *args, timeout_s=self.settings.timeout_s, preload=self.preload)

    def _find(self, job: Job) -> Found:
        with at(" at ".join(filter(None, (f"kernel {job.kernel}", format_size(job.size))))):
            with suppress(VariantError):  # it may be the first variant's, which its own run will report
                return self.find_arguments(job, asks_first=True)
            try:
                return self.find_arguments(job, asks_first=False)
            except VariantError as error:
                raise InputError(str(error)) from None

    @abstractmethod
    def admit(self, job: Job) -> None:
        """Before anything runs or is allocated: raise `InputError` if the job cannot fit in memory."""

    @abstractmethod
    def measure(self, job: Job) -> Measurement:
        """Check the job, then time or count it. Raise a `VariantError` of the right kind if it is not ok."""

    def check(self, job: Job) -> None:
        """Raise what `measure` would, for a job whose time nobody wants."""
        self.measure(job)

    def inspect(self, job: Job, measurement: Measurement) -> Measurement:
        """Add what a slower, separate execution can tell. A failure here is a warning, not a failed run."""
        return measurement

    def expect(self, timed: Sequence[Job], inspected: Sequence[Job] = ()) -> None:
        """A hint that these jobs may come next, so that work for them can start now. It returns at once."""
        return

    def alternate(self, before: Job, after: Job, most: int) -> Alternation | None:
        """Time both in turn until the verdict is clear or `most` rounds are spent. None without a clock."""
        return None

    def close(self) -> None:
        """End the processes that this runner keeps."""
        return

    def versions(self) -> dict[str, str]:
        """Of the drivers and tools that the results depend on, beyond Python packages."""
        return {}


def automatic_runner() -> RunnerName:
    from ado.measure.cuda.query import has_nvidia_device

    return "cuda" if has_nvidia_device() else "emulator"


def runner_class(name: RunnerName) -> type[Runner]:
    if name != "cpu" and sys.platform != "linux":
        raise InputError(f"the {name} runner needs NVRTC, which ado installs only on Linux; use runner=cpu")
    module, _, class_name = _RUNNERS[name].partition(":")
    found: type[Runner] = getattr(importlib.import_module(module), class_name)
    return found


def make_runner(
    settings: Settings, device: Device | None, catalog: Sequence[Device], spec: KernelSpec | None = None
) -> Runner:
    """`spec` is the kernel that it will serve first."""
    return runner_class(settings.runner.name)(settings, device, catalog, libraries_of(spec) if spec else ())

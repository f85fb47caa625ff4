"""The interface that every runner offers, and the runners by name.

Each is imported on demand, since macOS lacks the CUDA packages.
"""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ado.analysis.statistics import Alternation
from ado.hardware.device import Device
from ado.model.job import Job, Target
from ado.model.profile import Profile
from ado.model.resolve import with_sms
from ado.model.settings import RunnerName, Settings
from ado.system.errors import InputError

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

    def __init__(self, settings: Settings, device: Device | None, catalog: Sequence[Device]) -> None:
        """`device` is the user's choice, if any, and `catalog` holds every device config."""
        self.settings = settings
        self.device = self.find_device(device, catalog)

    @abstractmethod
    def find_device(self, chosen: Device | None, catalog: Sequence[Device]) -> Device:
        """Raise `InputError` if this machine cannot serve."""

    def fit(self, job: Job) -> Job:
        """The job with this device's `sms` in its expressions."""
        return with_sms(job, self.device.gpu.sms) if self.device.gpu else job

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


def make_runner(settings: Settings, device: Device | None, catalog: Sequence[Device]) -> Runner:
    return runner_class(settings.runner.name)(settings, device, catalog)

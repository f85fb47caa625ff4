"""The interface that every runner offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ado.analysis.statistics import Alternation
from ado.hardware.device import Device
from ado.model.job import Job, Target
from ado.model.profile import Profile
from ado.model.settings import Settings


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

    @abstractmethod
    def admit(self, job: Job) -> None:
        """Before anything runs or is allocated: raise `InputError` if the job cannot fit in memory."""

    @abstractmethod
    def measure(self, job: Job) -> Measurement:
        """Check the job, then time or count it. Raise a `VariantError` of the right kind if it is not ok."""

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

"""The batch at which a GPU overtakes the CPU, from times at a few batch sizes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

_ERRATIC = 2.0


class Sample(NamedTuple):
    batch: int
    cpu_us: float
    gpu_us: float  # of a whole call


@dataclass(frozen=True)
class Crossing:
    samples: list[Sample]  # by batch
    is_modelled: bool  # the GPU's kernel times come from the emulator's model

    @property
    def always_ahead(self) -> bool:
        return bool(self.samples) and all(sample.gpu_us < sample.cpu_us for sample in self.samples)

    @property
    def is_disturbed(self) -> bool:
        """A larger batch is never much faster, nor much slower for each item, unless something interfered."""
        return any(
            not 1 / _ERRATIC < larger.cpu_us / smaller.cpu_us < _ERRATIC * larger.batch / smaller.batch
            for smaller, larger in pairwise(self.samples)
        )

    @property
    def batch(self) -> float | None:
        """Where the GPU goes ahead for good. None if that is outside the samples."""
        behind = [index for index, sample in enumerate(self.samples) if sample.gpu_us >= sample.cpu_us]
        if not behind or behind[-1] == len(self.samples) - 1:
            return None
        # Both times grow linearly with the batch, and so does their difference.
        last, first = self.samples[behind[-1]], self.samples[behind[-1] + 1]
        lag, lead = last.gpu_us - last.cpu_us, first.cpu_us - first.gpu_us
        return last.batch + (first.batch - last.batch) * lag / (lag + lead)

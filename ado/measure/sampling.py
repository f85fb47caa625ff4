"""The warm-up and the stopping rule, apart from any device or clock."""

from collections.abc import Callable
from typing import NamedTuple

from ado.system.errors import VariantError

_MOST_DISCARDS = 50


class Quota(NamedTuple):
    """After `warmup_s`, stop at `samples`, or once `budget_s` is spent and there are `least`."""

    samples: int
    budget_s: float
    least: int = 2
    warmup_s: float = 0.0


def collect_samples(
    sample: Callable[[], float | None], quota: Quota, clock: Callable[[], float]
) -> tuple[list[float], int]:
    """The samples, and how many the device discarded."""
    # The first call compiles and faults pages in, so its time says nothing about how warm the device is.
    sample()
    start = clock()
    while clock() - start < quota.warmup_s:
        sample()
    samples: list[float] = []
    discarded = 0
    start = clock()
    while len(samples) < quota.samples:
        late = clock() - start >= quota.budget_s
        if late and (len(samples) >= quota.least or discarded >= _MOST_DISCARDS):
            break
        if (value := sample()) is None:
            discarded += 1
        else:
            samples.append(value)
    if not samples:
        raise VariantError(f"all {discarded} samples were discarded because the device was throttled")
    return samples, discarded

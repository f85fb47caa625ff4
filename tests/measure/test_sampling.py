import numpy as np
import pytest

from ado.measure.timed import Quota, collect_samples
from ado.system.errors import VariantError


class Device:
    """Each call takes `seconds` on a clock of its own, and gives the number of the call."""

    def __init__(self, seconds, discard=lambda call: False):
        self.seconds, self.discard, self.calls = seconds, discard, 0

    def sample(self):
        self.calls += 1
        return None if self.discard(self.calls) else float(self.calls)

    def collect(self, quota, warmup_s):
        quota = quota._replace(warmup_s=warmup_s)
        return collect_samples(self.sample, quota, lambda: self.calls * self.seconds)


def test_warm_up_goes_by_time():
    assert Device(1).collect(Quota(3, 100), warmup_s=10) == ([11, 12, 13], 0)


def test_the_budget_cuts_sampling_short_but_leaves_two():
    assert len(Device(1).collect(Quota(100, 5), 0)[0]) == 5
    assert len(Device(60).collect(Quota(100, 5), 0)[0]) == 2


def test_discarded_samples_are_counted_and_made_up_for():
    assert Device(1, lambda call: call % 2 == 0).collect(Quota(3, 100), 0) == ([1, 3, 5], 2)
    with pytest.raises(VariantError, match="discarded"):
        Device(1, lambda call: True).collect(Quota(3, 5), 0)


@pytest.mark.parametrize(
    ("noise", "seconds", "wanted", "least", "most"),
    [
        (0.001, 1e-4, None, 10, 10),
        (0.001, 0.1, None, 3, 3),
        (0.025, 1e-4, None, 15, 70),
        (0.3, 1e-4, None, 100, 100),
        (0.001, 1e-4, 250, 250, 250),
    ],
)
def test_sampling_stops_once_the_noise_is_low_unless_a_count_is_given(noise, seconds, wanted, least, most):
    rng, taken = np.random.default_rng(0), []

    def sample():
        taken.append(rng.lognormal(0, noise))
        return taken[-1]

    samples, _ = collect_samples(sample, Quota(wanted, 100), lambda: len(taken) * seconds)
    assert least <= len(samples) <= most

from collections import Counter

import numpy as np
import pytest

from ado.analysis.reproduction import check_status, check_step, check_time, judge_timings
from ado.model.profile import Profile
from ado.model.record import Comparison, RunRecord


def run(time=100.0, device="a100", disturbances=(), **fields):
    profile = Profile(samples_us=[[time] * 5] * 3, disturbances=list(disturbances))
    return RunRecord(kernel="k", variant="v", runner="cuda", device=device, profile=profile, **fields)


def outcomes(slowdown, busy):
    """Of 300 pairs of runs. In a `busy` share of processes, a neighbour delays most samples."""
    random = np.random.default_rng(0)

    def measure(time):
        processes = []
        for _ in range(3):
            samples = time * random.lognormal(0, 0.015) * random.lognormal(0, 0.02, 33)
            if random.random() < busy:
                samples *= 1 + (random.random(33) < 0.9) * random.uniform(0.2, 2, 33)
            processes.append(samples)
        return processes

    return Counter(judge_timings(measure(100), measure(100 * slowdown))[0] for _ in range(300))


def test_noise_is_not_called_a_difference():
    assert outcomes(1, busy=0) == {"held": 300}
    assert outcomes(1, busy=0.5)["differs"] <= 3


@pytest.mark.parametrize("slowdown", [1.3, 1 / 1.3])
def test_a_real_change_is_caught_when_quiet_and_never_confirmed_when_busy(slowdown):
    assert outcomes(slowdown, busy=0)["differs"] >= 285
    assert outcomes(slowdown**4, busy=0.3)["held"] <= 3


def test_another_device_or_a_throttled_one_says_nothing():
    assert check_time(run(), run(200)).outcome == "differs"
    assert check_time(run(), run(100, device="t4")).outcome == "inconclusive"
    assert check_time(run(), run(200, disturbances=["Throttled."])).outcome == "inconclusive"


def test_a_result_that_became_wrong_differs():
    assert check_status(run(), run(status="wrong")).outcome == "differs"
    assert check_status(run(status="wrong"), run(status="wrong")).outcome == "held"
    assert check_status(run(), run(status="skipped")).outcome == "inconclusive"


def test_a_step_differs_only_when_its_gain_is_clearly_gone():
    same = Comparison(verdict="same", speedup=1.0, interval=(0.98, 1.02))
    large = Comparison(verdict="faster", speedup=2.0, interval=(1.9, 2.1))
    slight = Comparison(verdict="faster", speedup=1.04, interval=(1.01, 1.07))
    assert check_step(large, same).outcome == "differs"
    assert check_step(slight, same).outcome == "inconclusive"
    assert check_step(large, slight).outcome == "inconclusive"
    assert check_step(large, large).outcome == "held"

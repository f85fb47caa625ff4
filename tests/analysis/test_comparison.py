import numpy as np
import pytest

from ado.analysis.comparison import compare
from ado.analysis.statistics import Estimate, paired_speedup, quietest_stretch, summarize
from ado.analysis.verdict import is_settled, judge_samples
from ado.model.profile import Diagnosis, Finding, Profile
from ado.model.record import RunRecord
from ado.system.errors import InputError


def record(samples=None, metrics=None, **fields):
    profile = Profile(samples_us=samples or [])
    if samples:
        summarize(profile, wanted=100)
    for name, (value, origin) in (metrics or {}).items():
        profile.metrics.put(name, value, origin)
    defaults = {
        "kernel": "k",
        "variant": "v",
        "runner": "cpu",
        "device": "d",
        "size": {"n": 1},
        "cache": "cold",
    }
    return RunRecord(**defaults | fields, profile=profile)


def processes(*medians):
    return [[median * (1 + i / 1e4) for i in range(-20, 21)] for median in medians]


def test_percentiles_and_flags():
    noisy, steady = record([list(map(float, range(1, 100)))]), record(processes(10, 10, 10))
    assert [noisy.profile.metrics.get(f"time.p{p}_us") for p in (50, 90, 99)] == pytest.approx(
        [50, 89.2, 98.02]
    )
    assert [text.partition(":")[0] for text in noisy.profile.warnings] == ["Noisy timing", "Few samples"]
    assert steady.profile.warnings == []


def test_a_clear_gain_has_an_interval_around_it():
    comparison = compare(record(processes(142, 141, 143)), record(processes(100, 99.5, 100.5)))
    assert (comparison.verdict, comparison.metric) == ("faster", "time.p50_us")
    assert comparison.speedup == pytest.approx(1.42)
    assert 1.3 < comparison.interval[0] < 1.42 < comparison.interval[1] < 1.55


def test_tight_samples_within_processes_do_not_make_a_verdict():
    assert compare(record(processes(100, 120, 110)), record(processes(95, 105, 99))).verdict == "inconclusive"
    alone = compare(record(processes(200)), record(processes(100)))
    assert (alone.verdict, alone.interval) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("slowdown", "verdicts", "least", "most"),
    [(1, ("faster", "slower"), 0, 15), (1.2, ("slower",), 285, 300)],
)
def test_error_rates_under_drift_and_bursts(slowdown, verdicts, least, most):
    rng = np.random.default_rng(1)

    def trial():
        rounds = []
        for count in range(1, 41):
            drift = rng.lognormal(0, 0.3)
            noise = rng.lognormal(0, 0.04, 2) * np.where(rng.random(2) < 0.05, 2, 1)
            rounds.append(([drift * noise[0]], [drift * noise[1] * slowdown]))
            if count % 5 == 0 and is_settled(paired_speedup(rounds), late=count >= 20):
                break
        return judge_samples(paired_speedup(rounds), True)

    assert least <= sum(trial() in verdicts for _ in range(300)) <= most


def test_a_quiet_stretch_hides_a_neighbours_spell_but_not_slow_calls():
    assert np.median(quietest_stretch([140] * 70 + [100] * 20 + [140] * 10)) == 100
    assert np.median(quietest_stretch([140, 140, 100] * 40)) == 140
    assert quietest_stretch([7.0, 9.0]) == [7.0, 9.0]


@pytest.mark.parametrize(
    ("interval", "early", "late"),
    [((1.1, 1.3), True, True), ((0.9, 1.1), False, True), ((0.8, 1.1), False, False), (None, False, False)],
)
def test_late_rounds_are_spent_only_on_what_may_be_a_large_change(interval, early, late):
    estimate = Estimate(np.mean(interval or 1), interval)
    assert (is_settled(estimate, late=False), is_settled(estimate, late=True)) == (early, late)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (record(processes(1, 1), device="e"), "device"),
        (record(processes(1, 1), size={"n": 2}), "size"),
        (record(processes(1, 1), cache="hot"), "cache mode"),
        (record(metrics={"time_us": (1, "modelled")}), "kind of time"),
    ],
)
def test_unlike_runs_are_refused_unless_forced(other, named):
    before = record(processes(2, 2))
    with pytest.raises(InputError, match=f"differ in {named}.*--force"):
        compare(before, other)
    forced = compare(before, other, force=True)
    assert forced.speedup == pytest.approx(2)
    assert named in forced.warnings[0]


def test_throttling_makes_a_verdict_inconclusive():
    after = record(processes(1, 1, 1))
    after.profile.disturbances.append("The GPU was throttled.")
    comparison = compare(record(processes(2, 2, 2)), after)
    assert (comparison.verdict, comparison.warnings) == ("inconclusive", ["The GPU was throttled."])


def test_a_wrong_run_is_never_faster():
    assert compare(record(processes(2, 2)), record(processes(1, 1), status="wrong")).speedup is None


def test_a_change_of_precision_is_flagged():
    before, after = (record(processes(1, 1), dtypes={"a": dtype}) for dtype in ("float32", "float16"))
    assert compare(before, after).warnings == ["The precision changed: a float32 → float16."]


def test_a_counter_can_move_while_time_stays():
    before, after = (
        record(metrics={"profile.time_us": (time, "measured"), "global.load.sectors": (sectors, "measured")})
        for time, sectors in ((89.9, 300), (89.7, 100))
    )
    finding = Finding(id="uncoalesced", speedup=1.1, evidence="", fix="", counter="global.load.sectors")
    before.diagnosis = Diagnosis(findings=[finding])
    comparison = compare(before, after)
    assert (comparison.verdict, comparison.interval) == ("same", None)
    assert (comparison.expectation.counter_moved, comparison.expectation.time_moved) == (True, False)
    assert "but time did not" in comparison.expectation.summary

import numpy as np
import pytest

from ado.analysis.comparison import compare
from ado.analysis.statistics import (
    Alternation,
    Estimate,
    gpu_resolution,
    is_settled,
    judge_samples,
    paired_speedup,
    quietest_stretch,
    summarize,
)
from ado.model.profile import Diagnosis, Finding, Profile, Roofs
from ado.model.record import RunRecord
from ado.report import ranking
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


@pytest.mark.parametrize(("metrics", "warns"), [({}, False), ({"compute.flops": (1, "measured")}, True)])
def test_a_roof_from_counters_is_no_change_from_a_run_that_has_none(metrics, warns):
    before, after = record(processes(1, 1), metrics=metrics), record(processes(1, 1))
    before.profile.precision, after.profile.precision = "fp32", "tensor_bf16"
    after.profile.details["precision_counted"] = True
    assert bool(compare(before, after).warnings) == warns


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


def on_gpu(events_us, kernel_us, **fields):
    run = record(processes(*[events_us] * 3), {"time.kernel_us": (kernel_us, "measured")}, **fields)
    run.profile.kernel_samples_us = processes(*[kernel_us] * 3) if events_us < 20 else []
    return run


@pytest.mark.parametrize(
    ("before", "after", "metric", "speedup"),
    [
        ((4.5, 2), (3.5, 1), "time.kernel_us", 2),
        ((202, 200), (102, 100), "time.p50_us", 202 / 102),
        ((42, 40), (12, 10), "time.p50_us", 42 / 12),
        ((18, 19), (9, 7), "time.p50_us", 2),
    ],
)
def test_short_kernels_are_compared_by_their_own_time_and_kinds_never_mix(before, after, metric, speedup):
    comparison = compare(on_gpu(*before), on_gpu(*after))
    assert (comparison.metric, comparison.speedup) == (metric, pytest.approx(speedup))
    assert compare(record(processes(*[before[0]] * 3)), on_gpu(*after)).metric == "time.p50_us"


def test_a_ranking_uses_one_kind_of_time():
    short, long = on_gpu(19.9, 18.5, variant="short"), on_gpu(20.1, 17.5, variant="long")
    assert [run.variant for run in ranking.ranked([short, long])] == ["long", "short"]
    (table,) = ranking.sweep_tables([short, long, record(processes(19), variant="untraced")])
    assert [row[1:3] for row in table.rows] == [
        ["untraced", "19.0 µs"],
        ["short", "19.9 µs"],
        ["long", "20.1 µs"],
    ]


@pytest.mark.parametrize(("clock", "verdict"), [(1480, "faster"), (1700, "inconclusive")])
def test_a_power_cap_that_held_both_runs_at_one_clock_is_no_disturbance(clock, verdict):
    runs = [
        record(processes(t, t, t), {"gpu.clock_mhz": (mhz, "measured")}) for t, mhz in ((2, 1470), (1, clock))
    ]
    for run in runs:
        run.profile.disturbances.append("The GPU was throttled by power cap; so it goes.")
    assert compare(*runs).verdict == verdict


@pytest.mark.parametrize(("slowdown", "verdict"), [(1, "same"), (1.01, "slower"), (1 / 1.025, "faster")])
def test_alternation_on_a_gpu_tells_one_percent_apart(slowdown, verdict):
    rng = np.random.default_rng(0)
    rounds = [
        ([clock], [clock * slowdown * rng.lognormal(0, 0.003)]) for clock in rng.uniform(1400, 1700, 15)
    ]
    fresh = Alternation(rounds, "rounds", resolution=gpu_resolution(1500))
    assert compare(record(processes(1)), record(processes(1)), fresh=fresh).verdict == verdict


def test_different_compilers_are_named():
    old, new = (record(processes(1, 1), runner="cuda") for _ in range(2))
    old.environment.versions, new.environment.versions = {"nvrtc": "12.9.86"}, {"nvrtc": "13.0.88"}
    assert compare(old, new).warnings == [
        "The runs were built by different compilers: nvrtc 12.9.86; nvrtc 13.0.88."
    ]
    old.profile.compilers, new.profile.compilers = ["NVRTC 13.0.88"], ["nvcc 13.0.88"]
    assert "NVRTC 13.0.88; nvcc 13.0.88" in compare(old, new).warnings[0]
    assert list(ranking.caveats([old, new])) == compare(old, new).warnings


@pytest.mark.parametrize(
    ("metrics", "why"),
    [
        ({"work.flops": 1e9}, "1000% of the compute roof"),
        ({"work.bytes": 1e9, "dram.bytes": 1}, "Above every roof"),
    ],
)
def test_a_time_above_the_roofs_is_kept_and_ranked_only_with_its_doubt(metrics, why):
    declared = {name: (value, "declared") for name, value in ({"work.bytes": 1e3} | metrics).items()}
    honest, suspect = (record(processes(t, t, t), declared, variant=f"t{t}") for t in (10_000, 10))
    for run in (honest, suspect):
        run.profile.roofs, run.profile.precision = (
            Roofs(tflops={"fp32": 10}, gbps={"dram": 1e3, "l2": 4e3}),
            "fp32",
        )
    (warning,), (caveat,) = compare(honest, suspect).warnings, ranking.caveats([honest, suspect])
    assert why in warning and why in caveat and caveat.startswith("t10 ranks first, but is in doubt")
    assert ["in doubt" in row for row in ranking.sweep_tables([honest, suspect])[0].rows] == [True, False]

"""Each rule on a launch that is made to show one limiter. Units are given in percent busy."""

import math
import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ado.analysis.diagnose import diagnose
from ado.analysis.rules.latency import REASONS
from ado.config.devices import load_device
from ado.model import vocabulary
from ado.model.metrics import Metrics
from ado.model.profile import KernelFinding, LaunchProfile, LineProfile, Profile

A100 = load_device("a100")
# Long enough for the cost of launching not to count, and with nothing to fault.
HEALTHY = {
    "profile.time_us": 1e5,
    "launch.blocks": 108_000,
    "launch.threads": 256,
    "launch.waves": 125,
    "occupancy.theoretical_pct": 100,
    "warp.active_threads": 32,
    "instructions.warp": 1e7,
    "flops.fp32": 1e6,
    "global.load.requests": 25e4,  # of 16 bytes for each thread
    "global.store.requests": 0,
    "global.load.sectors": 4e6,
    "global.load.sectors_ideal": 4e6,
    "dram.bytes": 128e6,
    "dram.read_bytes": 128e6,
    "l2.bytes": 128e6,
}
QUIET = {"dram": 20, "l2": 10, "l1": 5, "lsu": 5, "issue": 10, "alu": 5, "fp32": 1, "fp64": 0, "tensor": 0}
IDLE = dict.fromkeys(QUIET, 0.1) | {"fp64": 0, "tensor": 0}  # so that waiting is all of the time
FULL_DRAM = 92  # of ncu's percent, which are of the peak
WORDS = {"global.load.requests": 1e6}  # of 4 bytes for each thread
STRIDED = WORDS | {"global.load.sectors": 32e6}
FITTING = {"global.load.requests": 62.5e3, "global.load.sectors": 2e6, "global.load.sectors_ideal": 25e4}
TMA = {"tma.load_bytes": 16e9}
CONFLICTS = {"shared.wavefronts": 64e6, "shared.wavefronts_ideal": 2e6}


def metrics(values, origin="measured"):
    made = Metrics()
    for name, value in values.items():
        made.put(name, value, origin)
    return made


def launch(values=None, name="k", **units):
    shares = {f"unit.{unit}_pct": pct for unit, pct in (QUIET | units).items()}
    return LaunchProfile(name=name, metrics=metrics(HEALTHY | shares | (values or {})))


def judge(*launches, totals=None, cache="cold"):
    return diagnose(Profile(launches=list(launches), metrics=metrics(totals or {}), cache=cache), A100)


def ids(diagnosis):
    return [finding.id for finding in diagnosis.findings]


CASES = {
    "uncoalesced": (launch(STRIDED, l1=90, dram=30), "memory", FULL_DRAM / 30),
    "bank_conflicts": (launch(CONFLICTS, l1=90, dram=45), "memory", FULL_DRAM / 45),
    "divergence": (launch({"warp.active_threads": 8}, issue=90, dram=30), "compute", FULL_DRAM / 30),
    "atomics": (launch({"atomics.global.requests": 1e6}, atomic=100), "memory", FULL_DRAM / 20),
    "low_occupancy": (launch({"occupancy.theoretical_pct": 12.5}, **IDLE), "occupancy", 2.0),
    "small_grid": (launch({"launch.blocks": 27, "launch.waves": 0.25}, **IDLE), "occupancy", 4.0),
    "spills": (launch({"local.load.requests": 9e6}, l1=90, dram=30), "memory", FULL_DRAM / 30),
    "fp64": (launch(fp64=90, fp32=0), "compute", 2.0),
    "tensor_cores_idle": (
        launch({"flops.fp32": 6e8, "dram.bytes": 1e7}, fp32=90, dram=30),
        "compute",
        FULL_DRAM / 30,
    ),
    "narrow_accesses": (
        launch(STRIDED | {"global.split_sectors": 28e6}, l1=90, dram=30),
        "memory",
        FULL_DRAM / 30,
    ),
    "constant_conflicts": (
        launch({"constant.requests": 1, "constant.addresses": 30}, constant=90),
        "memory",
        FULL_DRAM / 20,
    ),
    "shallow_pipeline": (launch(TMA | {"tma.stages": 1}, **IDLE), "latency", 2.0),
    "low_reuse": (launch({"work.footprint_bytes": 64e6}, dram=FULL_DRAM), "memory", 2.0),
    "padded_tiles": (launch(tensor=90), "compute", 2.0),
    "instruction_overhead": (launch(issue=90, alu=80), "compute", 2.0),
    "stall": (launch({"stall.barrier": 80, "warp.issue_rate": 0.1}, **IDLE), "latency", 1 / 0.6),
}


@pytest.mark.parametrize("expected", CASES)
def test_a_limiter_ranks_first_with_a_gain_capped_by_the_next_unit(expected):
    made, bound, speedup = CASES[expected]
    diagnosis = judge(made, totals={"work.flops": 1e12, "flops.tensor_fp16": 2e12})
    first = diagnosis.findings[0]
    assert (first.id, diagnosis.bound, diagnosis.stop) == (expected, bound, False)
    # Where a pipe's work is halved, the other work and the waiting take a larger part of what is left.
    least = 0.87 if expected in ("fp64", "padded_tiles", "instruction_overhead") else 0.98
    assert least * speedup < first.speedup < 1.001 * speedup
    assert any(character.isdigit() for character in first.evidence)
    assert first.counter in (*made.metrics.values, "compute.flops")
    assert first.moves_roof == (expected in ("fp64", "tensor_cores_idle", "low_reuse"))


def test_every_finding_has_a_test():
    others = {"wgmma_idle", "unfused", "launch_overhead", "cache_resident", "copies", "idle_gaps"}
    assert {*CASES, *others} == set(get_args(KernelFinding))


@pytest.mark.parametrize(
    ("counter", "finding", "bound"),
    [("time.copy_us", "copies", "memory"), ("time.host_us", "idle_gaps", "host")],
)
def test_time_outside_the_kernels_is_named_though_the_kernel_is_finished(counter, finding, bound):
    diagnosis = judge(launch(dram=90), totals={"time.p50_us": 2.5e5, counter: 1.5e5})
    (found,) = diagnosis.findings
    assert (found.id, found.speedup, found.counter) == (finding, pytest.approx(2.5), counter)
    assert (diagnosis.bound, diagnosis.stop) == (bound, False) and "150 ms, 60%" in found.evidence
    assert judge(launch(dram=90), totals={"time.p50_us": 1.02e5, counter: 2e3}).stop


@pytest.mark.parametrize(
    ("finding", "launches"), [("uncoalesced", [CASES["uncoalesced"][0]]), ("unfused", [launch(dram=90)] * 2)]
)
def test_a_kernels_fix_gains_nothing_on_the_copies(finding, launches):
    def gain(**more):
        found = judge(*launches, totals={"time.p50_us": 4e5, "work.bytes": 128e6, **more}).findings
        return next(each.speedup for each in found if each.id == finding)

    assert gain(**{"time.copy_us": 2e5}) == pytest.approx(1 / (0.5 + 0.5 / gain()))


@pytest.mark.parametrize(("time_us", "gains"), [(1000, []), (2000, [2])])
def test_a_copy_that_the_problem_needs_is_held_against_the_roof(time_us, gains):
    needed = A100.roofs.gbps["dram"] * 1e3 * 1000
    totals = {"time.p50_us": time_us, "time.copy_us": time_us - 10, "work.bytes": needed, "dram.bytes": 1e3}
    findings = diagnose(Profile(metrics=metrics(totals), roofs=A100.roofs), A100).findings
    assert [found.speedup for found in findings if found.id == "copies"] == pytest.approx(gains)


@pytest.mark.parametrize(
    ("copy_us", "ending"),
    [(0, "cannot tell what holds it back."), (1500, "Start with copies, worth about 2.00×.")],
)
def test_without_counters_the_summary_agrees_with_the_findings(copy_us, ending):
    totals = {"time.p50_us": 3000, "time.copy_us": copy_us, "work.bytes": A100.roofs.gbps["dram"] * 1e6}
    assert diagnose(Profile(metrics=metrics(totals), roofs=A100.roofs), A100).summary.endswith(ending)


def test_a_healthy_kernel_at_the_dram_roof_is_finished():
    diagnosis = judge(launch(dram=90))
    assert (diagnosis.bound, diagnosis.findings, diagnosis.stop) == ("memory", [], True)


def test_a_busy_unit_alone_is_not_a_finished_kernel():
    sparse = Profile(metrics=metrics({"profile.time_us": 600, "sol.sm_pct": 85, "sol.memory_pct": 2}))
    assert (diagnose(sparse, None).bound, diagnose(sparse, None).stop) == ("compute", False)
    assert not judge(launch(l1=95)).stop


def test_two_full_units_that_cap_each_other_are_not_a_finished_kernel():
    diagnosis = judge(launch(fp64=93, fp32=0, issue=94, dram=47))
    assert (sorted(ids(diagnosis)), diagnosis.stop) == (["fp64", "instruction_overhead"], False)
    assert all(finding.speedup < 1.05 for finding in diagnosis.findings)
    together = re.search(r"fp64 and instruction_overhead together are worth about (.*)×", diagnosis.summary)
    assert 0.87 * 2 <= float(together[1]) <= FULL_DRAM / 47
    assert judge(launch(fp64=93, fp32=0, issue=94, dram=95)).stop


@pytest.mark.parametrize(("executed", "stop"), [(1.1e6, True), (15e6, False)])
def test_a_pipe_that_is_full_of_needless_flops_is_not_a_finished_kernel(executed, stop):
    totals = {"work.flops": 1e6, "compute.flops": executed}
    assert judge(launch(fp32=90), totals=totals).stop == stop
    assert judge(launch(dram=90), totals=totals).stop


@pytest.mark.parametrize(("accesses", "found"), [(2e6, []), (16e6, ["low_reuse"])])
def test_values_that_go_through_shared_memory_again_and_again(accesses, found):
    shared = dict.fromkeys(("shared.requests", "shared.wavefronts", "shared.wavefronts_ideal"), accesses)
    diagnosis = judge(launch(shared, l1=90, dram=30))
    assert ids(diagnosis) == found
    assert all("shuffles" in finding.fix and finding.speedup > 2 for finding in diagnosis.findings)


@pytest.mark.parametrize(("precision", "found"), [("fp32", ["fp64"]), ("fp64", [])])
def test_doubles_in_a_float_kernel_are_shown_even_behind_a_full_dram(precision, found):
    assert ids(diagnose(Profile(launches=[launch(fp64=60, dram=90)], precision=precision), A100)) == found


@pytest.mark.parametrize(("dram", "bound"), [(96, "memory"), (80, "compute")])
def test_a_full_dram_wins_a_tie_for_the_bound(dram, bound):
    assert judge(launch(alu=99, dram=dram)).bound == bound


def test_a_bad_counter_behind_a_full_dram_is_shown_with_no_gain():
    (finding,) = judge(launch(STRIDED, l1=70, dram=88)).findings
    assert (finding.id, finding.speedup) == ("uncoalesced", pytest.approx(FULL_DRAM / 88, rel=1e-3))
    assert "32.0 sectors per request where 4.00" in finding.evidence
    assert "DRAM is 88% busy" in finding.evidence


def test_wasted_dram_bytes_move_the_roof():
    diagnosis = judge(launch(STRIDED | {"dram.bytes": 1024e6, "l2.bytes": 1024e6}, dram=90))
    assert diagnosis.findings[0].moves_roof
    assert diagnosis.findings[0].speedup > 5
    assert not diagnosis.stop


def test_wide_accesses_are_not_uncoalesced_for_lack_of_an_ideal():
    def found(sectors):
        return ids(
            diagnose(
                Profile(metrics=metrics({"global.load.requests": 1, "global.load.sectors": sectors})), None
            )
        )

    assert (found(16), found(32)) == ([], ["uncoalesced"])


def test_the_gain_is_for_the_whole_variant():
    slow, other = launch(CONFLICTS, name="slow", l1=90, dram=45), launch(dram=90)
    slow.writes, other.reads = ["a"], ["b"]
    (finding,) = judge(other, slow).findings
    assert (finding.launch, finding.speedup) == ("slow", pytest.approx(2 / (1 + 45 / FULL_DRAM), rel=1e-3))


def test_launches_that_share_a_buffer_are_unfused():
    first, second = (launch({"work.footprint_bytes": 128e6}, dram=90) for _ in range(2))
    first.writes = second.reads = ["between"]
    diagnosis = judge(first, second, totals={"work.bytes": 128e6})
    (finding,) = diagnosis.findings
    assert (finding.id, finding.speedup, finding.moves_roof) == ("unfused", pytest.approx(2, rel=1e-3), True)
    assert "between" in finding.evidence
    assert not diagnosis.stop


def test_fusing_does_not_promise_to_hide_one_step_behind_another():
    stream = launch({"work.footprint_bytes": 127e6}, dram=90)
    product = launch({"work.footprint_bytes": 2e6}, dram=1, fp32=90)
    stream.writes = product.reads = ["means"]
    (finding,) = judge(stream, product, totals={"work.bytes": 128e6}).findings
    assert (finding.id, finding.moves_roof) == ("unfused", False)
    assert finding.speedup < 1.02


def test_short_launches_are_launch_bound():
    diagnosis = judge(*[launch({"profile.time_us": 3})] * 4)
    assert diagnosis.bound == "launch"
    assert "launch_overhead" in ids(diagnosis)


@pytest.mark.parametrize(
    ("cache", "words"), [("hot", "were hot"), ("cold", "were cold"), (None, "does not say")]
)
def test_cache_resident_states_the_cache_mode_and_hides_nothing(cache, words):
    diagnosis = judge(launch(FITTING, l1=90, dram=5), totals={"work.footprint_bytes": 8e6}, cache=cache)
    assert ids(diagnosis) == ["uncoalesced", "cache_resident"]
    assert words in diagnosis.findings[1].evidence


def test_low_dram_throughput_is_not_a_hit_rate():
    hits = {"l2.hit_pct": 95, "l2.bytes": 2e9}
    assert ids(judge(launch(dram=3))) == []
    assert ids(judge(launch(hits, dram=3))) == ["cache_resident"]
    assert ids(judge(launch(hits, dram=3), totals={"work.footprint_bytes": 1e9})) == []
    assert ids(judge(launch({"l2.hit_pct": 100}, dram=30))) == []  # stores, which always hit


def with_lines(made, lines):
    made.lines = [LineProfile(file="k.cu", line=line, metrics=metrics(own)) for line, own in lines.items()]
    return made


def finding(diagnosis, name):
    return next((one for one in diagnosis.findings if one.id == name), None)


@pytest.mark.parametrize(("width", "elements"), [(1, 16), (2, 8), (4, 4)])
def test_a_coalesced_stream_of_narrow_accesses_gains_until_dram_is_full(width, elements):
    (first,) = judge(launch({"global.load.requests": 4e6 / width}, dram=60)).findings
    assert (first.id, first.speedup) == ("narrow_accesses", pytest.approx(FULL_DRAM / 60, rel=0.05))
    assert f"moves {width} bytes" in first.evidence and f"{elements} adjacent elements" in first.fix


@pytest.mark.parametrize(
    ("values", "dram"),
    [
        ({"global.load.requests": 5e5}, 60),  # 8 bytes
        (WORDS, 90),
        (WORDS | {"occupancy.theoretical_pct": 25}, 60),
        (WORDS | {"work.footprint_bytes": 16e6}, 60),
        (STRIDED, 60),
    ],
    ids=["wide enough", "a full DRAM", "room for more warps", "no stream", "strided"],
)
def test_narrow_accesses_are_not_blamed_for_another_cause(values, dram):
    assert "narrow_accesses" not in ids(judge(launch(values, dram=dram)))


@pytest.mark.parametrize(("lines", "found"), [(125e6, []), (250e6, ["uncoalesced"])])
def test_bulk_copies_that_straddle_lines_double_the_work_of_l2(lines, found):
    diagnosis = on_hopper(launch(TMA | {"tma.load_lines": lines}, l2=100))
    assert ids(diagnosis) == found
    assert all(
        "128 bytes" in one.fix and one.speedup == pytest.approx(2, rel=0.02) for one in diagnosis.findings
    )


@pytest.mark.parametrize(("read", "words"), [(128e6, "A later pass"), (64e6, "Load each value once")])
def test_a_second_read_from_dram_is_told_from_one_that_the_caches_serve(read, words):
    values = {"work.footprint_bytes": 64e6, "dram.bytes": read, "dram.read_bytes": read}
    (first,) = judge(launch(values, dram=read / 2e6, l2=read / 4e6 + 50)).findings
    assert (first.id, first.fix.startswith(words)) == ("low_reuse", True)
    assert first.moves_roof == ("DRAM gives" in first.evidence) == (read > 64e6)


def test_doubles_gain_through_their_conversions_though_their_own_pipe_is_not_full():
    """A conversion keeps the special-function pipe for 8 issue slots: 60% × 20% × 8 is 96%."""
    doubles, units = {"instructions.fp64": 2e6}, {"fp64": 30, "issue": 60, "xu": 96}
    assert finding(judge(launch(doubles, **units)), "fp64") is None
    first = judge(launch(doubles | {"instructions.convert_fp64": 2e6}, **units)).findings[0]
    assert first.id == "fp64" and 2 < first.speedup < FULL_DRAM / 20
    assert "20% of the instructions convert" in first.evidence


def test_integer_code_that_uses_special_functions_is_told_of_its_divisions():
    plain, dividing, floating = (
        finding(judge(launch({"flops.fp32": flops}, issue=90, alu=80, xu=xu)), "instruction_overhead")
        for flops, xu in ((0, 0), (0, 30), (1e8, 30))
    )
    assert ["/ or %" in one.fix for one in (plain, dividing, floating)] == [False, True, False]
    assert (plain.speedup, dividing.speedup) == pytest.approx((2, 3), rel=0.2)


@pytest.mark.parametrize(("loaded_kib", "speedup"), [(100, 2), (25, 4), (1, 8)])
def test_shared_memory_beyond_what_a_block_loads_can_all_go(loaded_kib, speedup):
    sectors = HEALTHY["launch.blocks"] * loaded_kib * 32
    values = {"global.load.requests": sectors / 16, "dram.read_bytes": 32 * sectors}
    values |= dict.fromkeys(("global.load.sectors", "global.load.sectors_ideal"), sectors)
    values |= {"occupancy.theoretical_pct": 12.5, "launch.shared_bytes": 100 * 1024, "launch.registers": 32}
    values |= {"occupancy.limit.shared": 1, "occupancy.limit.registers": 8, "occupancy.limit.warps": 8}
    first = judge(launch(values, **IDLE)).findings[0]
    assert (first.id, first.speedup) == ("low_occupancy", pytest.approx(speedup, rel=0.02))
    assert "shared memory" in first.evidence


def test_a_stall_is_placed_at_the_line_with_most_of_its_own_reason():
    made = launch({"stall.barrier": 60, "stall.long_scoreboard": 35, "warp.issue_rate": 0.1})
    lines = {7: {"warp.samples": 500, "stall.long_scoreboard": 35, "stall.barrier": 15}}
    lines |= {9: {"warp.samples": 450, "stall.barrier": 45}}
    assert finding(judge(with_lines(made, lines)), "stall").location == "k.cu:9"
    without_reasons = {line: {"warp.samples": own["warp.samples"]} for line, own in lines.items()}
    assert finding(judge(with_lines(made, without_reasons)), "stall").location == "k.cu:7"


@pytest.mark.parametrize(("done", "tensor"), [(1.1e12, 90), (2e12, 5)])
def test_padding_is_not_mentioned_where_it_is_slight_or_the_tensor_cores_rest(done, tensor):
    totals = {"work.flops": 1e12, "flops.tensor_fp16": done}
    assert "padded_tiles" not in ids(judge(launch(tensor=tensor), totals=totals))


def test_the_worst_line_is_named():
    made = launch(CONFLICTS, l1=90)
    for line, (wavefronts, ideal) in {7: (50, 50), 9: (40, 2)}.items():
        counts = metrics({"shared.wavefronts": wavefronts, "shared.wavefronts_ideal": ideal})
        made.lines.append(LineProfile(file="C:\\src\\k.cu", line=line, metrics=counts))
    assert judge(made).findings[0].location == "k.cu:9"


def test_modelled_evidence_is_labelled():
    made = LaunchProfile(name="k", metrics=metrics(HEALTHY | CONFLICTS, "counted"))
    made.metrics.update(metrics({"unit.l1_pct": 90, "unit.dram_pct": 45, "dram.gbps": 850}, "modelled"))
    diagnosis = judge(made)
    assert "90% busy (modelled)" in diagnosis.summary
    assert "DRAM is 45% busy (modelled)" in diagnosis.findings[0].evidence
    assert diagnosis.findings[0].origin == "counted"


def test_a_modelled_dram_that_is_far_busier_than_its_roofline_shows_says_why():
    made = LaunchProfile(name="k", metrics=metrics(HEALTHY, "counted"))
    made.metrics.update(metrics({"unit.dram_pct": 90, "dram.gbps": 850}, "modelled"))
    assert "DRAM is 90% busy (modelled, with L2's write-backs)" in judge(made).summary


def test_a_run_far_slower_than_its_model_is_not_finished():
    assert not judge(launch(dram=90), totals={"time.p50_us": 200, "model.time_us": 100}).stop


@pytest.mark.parametrize(("time_us", "bound"), [(1100, "memory"), (10_000, "unknown")])
def test_timing_alone_gives_no_findings_and_never_stops(time_us, bound):
    values = {"time.p50_us": time_us, "work.bytes": 2039e6, "work.flops": 1e6}
    diagnosis = diagnose(Profile(metrics=metrics(values), roofs=A100.roofs, precision="fp32"), A100)
    assert (diagnosis.bound, diagnosis.findings, diagnosis.stop) == (bound, [], False)
    assert "of the DRAM roof" in diagnosis.summary


def test_static_resources_give_findings_without_gains():
    static = {"launch.blocks": 4, "launch.spill_bytes": 96, "time.p50_us": 500}
    diagnosis = diagnose(Profile(metrics=metrics(static)), A100)
    assert {finding.id: finding.speedup for finding in diagnosis.findings} == {
        "spills": None,
        "small_grid": None,
    }


def test_one_spilled_register_is_no_finding_by_itself():
    static = {"launch.spill_bytes": 8, "time.p50_us": 500}
    assert diagnose(Profile(metrics=metrics(static)), A100).findings == []


NAMES = sorted(
    {name for name in vocabulary.NAMES if not name.startswith(("timeline.", "cpu.", "offload."))}
    | {name for made, _, _ in CASES.values() for name in made.metrics.values}
    | {f"stall.{reason}" for reason in list(REASONS)[:2]}
    | {
        "occupancy.limit.shared",
        "atomics.shared.requests",
        "atomics.shared.conflicts",
        "flops.fp64",
        "unit.xu_pct",
    }
)
NUMBERS = st.sampled_from([0, 0.01, 1, 3, 30, 100, 140, 1e6, 1e12])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.dictionaries(st.sampled_from(NAMES), NUMBERS, min_size=20), min_size=1, max_size=2),
    st.booleans(),
)
def test_any_mix_of_metrics_gives_a_sane_diagnosis(values, known_device):
    launches = [LaunchProfile(name="k", metrics=metrics(some)) for some in values]
    diagnosis = diagnose(
        Profile(launches=launches, metrics=launches[0].metrics), A100 if known_device else None
    )
    for finding in diagnosis.findings:
        assert finding.speedup is None or (math.isfinite(finding.speedup) and finding.speedup >= 1 - 1e-9)
        assert finding.evidence.strip(". ")
    if diagnosis.stop:
        assert all((finding.speedup or 0) < 1.05 for finding in diagnosis.findings)


def on_hopper(made, **totals):
    return diagnose(Profile(launches=[made], metrics=metrics(totals), cache="cold"), load_device("h100"))


@pytest.mark.parametrize(("wgmma", "found"), [(0, ["wgmma_idle"]), (1e12, []), (None, [])])
def test_hopper_is_told_to_use_wgmma_only_if_the_counters_show_mma_sync(wgmma, found):
    made = launch({"flops.tensor_bf16": 1e12, "compute.wgmma_flops": wgmma, "launch.waves": 1}, tensor=50)
    assert ids(on_hopper(made)) == found
    assert ids(judge(made)) == []


@pytest.mark.parametrize(
    ("waves", "units", "words"),
    [
        (1, {"tensor": 40, "xu": 30}, "softmax"),
        (8, {"tensor": 40}, "epilogue"),
        (1, {"tensor": 40}, None),
        (8, {"tensor": 85, "xu": 30}, None),
    ],
)
def test_wgmma_that_idles_between_products_gains_no_more_than_a_full_pipe(waves, units, words):
    values = TMA | {"flops.tensor_bf16": 1e12, "compute.wgmma_flops": 1e12, "launch.waves": waves}
    idle = finding(on_hopper(launch(values, **units)), "wgmma_idle")
    assert (idle is None) == (words is None)
    assert not idle or (words in idle.fix and 1.2 < idle.speedup < 2)


def test_a_tma_kernel_gets_no_advice_that_is_for_threads_loads():
    few_warps = {"occupancy.theoretical_pct": 12.5, "stall.long_scoreboard": 80, "warp.issue_rate": 0.1}
    (waiting,) = on_hopper(launch(TMA | few_warps | WORDS)).findings
    assert (waiting.id, "stages" in waiting.fix, "cp.async" in waiting.fix) == ("stall", True, False)
    (wasting,) = on_hopper(launch(TMA | few_warps | STRIDED | {"l2.bytes": 17e9}, l2=100)).findings
    assert (wasting.id, wasting.speedup) == ("uncoalesced", pytest.approx(17e9 / (16e9 + 128e6), rel=0.01))


@pytest.mark.parametrize(("dram_bytes", "words"), [(1e9, "Use larger tiles"), (8e9, "Order the tiles")])
def test_tiles_that_are_copied_again_and_again_call_for_multicast_or_an_order(dram_bytes, words):
    made = launch(TMA | {"dram.bytes": dram_bytes, "work.footprint_bytes": 1e9}, l2=90)
    (finding,) = on_hopper(made).findings
    assert (finding.id, finding.fix.startswith(words)) == ("low_reuse", True)


@pytest.mark.parametrize(("shared_kib", "speedup"), [(200, 1.0), (100, 2.0)])
def test_an_occupancy_gain_stops_at_the_next_limit(shared_kib, speedup):
    values = {
        "occupancy.theoretical_pct": 12.5,
        "launch.registers": 150,
        "launch.shared_bytes": shared_kib * 1024,
    }
    limits = {"occupancy.limit.registers": 1, "occupancy.limit.shared": 1, "occupancy.limit.warps": 8}
    (finding,) = on_hopper(launch(values | limits, **IDLE)).findings
    assert finding.speedup == pytest.approx(speedup, rel=0.01)
    assert "2 blocks fit with at most 128 registers" in finding.fix
    assert ("and 113 KiB" in finding.fix) == (speedup == 1)


def test_a_grid_of_few_threads_is_not_blamed_on_a_few_idle_sms():
    first = on_hopper(launch({"launch.blocks": 128, "launch.waves": 128 / 132 / 8}, dram=5)).findings[0]
    assert first.id == "small_grid"
    assert "12% of the places" in first.evidence and "8 times the threads" in first.fix


def test_a_polynomial_is_no_matrix_product():
    assert "tensor_cores_idle" not in ids(
        judge(launch({"flops.fp32": 6e9, "instructions.warp": 1e8}, fp32=90))
    )


@pytest.mark.parametrize(("moved", "found"), [(1e6, ["cache_resident"]), (4e6, [])])
def test_cold_caches_are_mentioned_only_where_they_spare_dram_most_bytes(moved, found):
    totals = {"work.footprint_bytes": 8e6, "work.bytes": 8e6, "dram.bytes": moved}
    assert (
        ids(
            judge(
                launch(FITTING | {"global.load.sectors": 25e4, "global.load.requests": 15625}, dram=5),
                totals=totals,
            )
        )
        == found
    )


@pytest.mark.parametrize("kind", ["fp16", "tf32", "int8", "fp8", "fp64"])
def test_padding_is_found_at_every_precision(kind):
    totals = {"work.flops": 1e12, f"flops.tensor_{kind}": 2e12}
    assert (
        "2.00 times the declared" in finding(judge(launch(tensor=90), totals=totals), "padded_tiles").evidence
    )

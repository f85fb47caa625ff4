from ado.analysis.strategy import next_step
from ado.model.profile import Diagnosis, Finding, Profile, Roofs
from ado.model.record import RunRecord
from ado.model.resolve import resolve
from ado.model.spec import KernelSpec

VARIANTS = {
    "naive": {},
    "padded": {"addresses": ["bank_conflicts"]},
    "coalesced": {"addresses": ["uncoalesced"]},
    "shuffled": {"addresses": ["atomics"], "after": "padded"},
    "half": {"args": {"x": {"dtype": "float16"}}},
    "tensor": {"precision": "tensor_tf32"},
}
SPEC = KernelSpec.model_validate(
    {
        "name": "k",
        "args": {"x": {"dtype": "float32", "shape": [8], "inout": True}},
        "variants": {name: {"cpu": "k.py:f", **more} for name, more in VARIANTS.items()},
    }
)


def step(untried, findings=(), share=10, stop=False, try_all=False, precision="fp32", yardstick=None):
    profile = Profile(precision=precision, roofs=Roofs(tflops={"fp32": 20, "tensor_tf32": 150}))
    profile.metrics.put("roofline.pct_of_roof", share, "measured")
    profile.metrics.put("work.bytes", 64, "declared")
    found = [Finding(id=name, speedup=gain, evidence="", fix="") for name, gain in findings]
    best = RunRecord(kernel="k", variant="naive", runner="cpu", device="d", profile=profile)
    best.diagnosis = Diagnosis(findings=found, stop=stop)
    others = []
    if yardstick:
        others = [best.model_copy(deep=True, update={"variant": "library"})]
        profile.metrics.put("model.time_us", 100, "modelled")
        others[0].profile.metrics.put("model.time_us", yardstick[0], "modelled")
        others[0].profile.precision = yardstick[1]
    job, reason = next_step([best], [resolve(SPEC, name, "cpu") for name in untried], try_all, others)
    return job and job.variant, reason


def test_the_top_finding_beats_declared_order():
    variant, reason = step(["padded", "coalesced"], [("uncoalesced", 3), ("bank_conflicts", 2)])
    assert variant == "coalesced"
    assert "uncoalesced, the top finding" in reason


def test_a_prerequisite_goes_first():
    variant, reason = step(["coalesced", "padded", "shuffled"], [("atomics", 3)])
    assert (variant, reason[:21]) == ("padded", "Comes before shuffled")


def test_without_a_finding_it_goes_in_order_and_says_so():
    variant, reason = step(["padded", "coalesced"])
    assert variant == "padded"
    assert "declared order" in reason


def test_code_for_a_slower_pipe_answers_no_finding():
    assert "declared order" in step(["coalesced"], [("uncoalesced", 3)], precision="tensor_tf32")[1]


def test_reasons_to_stop():
    assert step([]) == (None, "No variants left.")
    assert "85% of the roof" in step(["padded"], share=85)[1]
    assert "Nothing worth 5%" in step(["padded"], stop=True)[1]
    assert step(["padded"], share=85)[0] is step(["padded"], stop=True)[0] is None


def test_near_the_roof_it_goes_on_with_what_could_move_it():
    assert step(["padded", "half"], share=95)[0] == "half"
    assert step(["padded", "tensor"], share=95)[0] == "tensor"


def test_near_the_roof_it_goes_on_while_a_finding_or_a_yardstick_shows_a_gain():
    assert [step(["padded"], [("bank_conflicts", gain)], share=85)[0] for gain in (1.1, 1.02)] == [
        "padded",
        None,
    ]
    variant, reason = step(["padded"], share=85, yardstick=(80, "fp32"))
    assert (variant, reason.endswith("But library runs at 1.25× its speed.")) == ("padded", True)
    for no_proof in ((99, "fp32"), (10, "tensor_tf32")):
        assert step(["padded"], share=85, yardstick=no_proof)[0] is None


def test_all_and_an_impossible_share_do_not_stop():
    assert step(["padded"], share=95, try_all=True)[0] == "padded"
    assert step(["padded"], share=400)[0] == "padded"


LADDER = {
    "naive": {},
    "coalesced": {"after": "naive"},
    "fused": {"after": "coalesced", "addresses": ["unfused"]},
    "apart": {},
    "tiled": {"after": "coalesced"},
    "warp_tiled": {"after": "tiled", "addresses": ["low_reuse"]},
    "tensor": {"after": "tiled", "precision": "tensor_fp16"},
    "tma": {"after": "tensor", "precision": "tensor_fp16"},
    "tuned": {"after": "naive"},
}


def climb(leaders, untried, try_all=False, **more):
    """`leaders` maps variants to their top findings, the best first."""
    variants = {name: {"cpu": "k.py:f", **keys} for name, keys in (LADDER | more).items()}
    spec = KernelSpec.model_validate({"name": "k", "args": SPEC.args, "variants": variants})
    runs = []
    for name, finding in leaders.items():
        profile = Profile(precision=resolve(spec, name, "cpu").precision)
        runs.append(RunRecord(kernel="k", variant=name, runner="cpu", device="d", profile=profile))
        runs[-1].diagnosis.findings = [Finding(id=finding, speedup=2, evidence="", fix="")]
    job, reason = next_step(runs, [resolve(spec, name, "cpu") for name in untried], try_all)
    return job and job.variant, reason


def test_it_does_not_go_back_to_what_the_best_has_passed():
    best = {"tiled": "unfused"}
    assert climb(best, ["fused"]) == (None, "tiled has passed fused. Not tried: fused (all=true tries them).")
    assert climb(best, ["fused"], try_all=True)[0] == "fused"
    assert [climb(best, ["fused", name])[0] for name in ("apart", "tuned")] == ["apart", "tuned"]
    assert climb(best, ["fused", "later"], later={"after": "fused"})[0] == "fused"


def test_each_precision_is_led_by_its_own_best():
    leaders = {"tensor": "stall", "tiled": "low_reuse"}
    assert climb(leaders, ["fused", "warp_tiled", "tma"])[0] == "tma"
    variant, reason = climb(leaders, ["fused", "warp_tiled"])
    assert (variant, "low_reuse, the top finding of tiled" in reason) == ("warp_tiled", True)
    assert climb(leaders, ["fused"])[0] is None

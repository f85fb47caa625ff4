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


def step(untried, findings=(), share=10, stop=False, try_all=False, precision="fp32"):
    profile = Profile(precision=precision, roofs=Roofs(tflops={"fp32": 20, "tensor_tf32": 150}))
    profile.metrics.put("roofline.pct_of_roof", share, "measured")
    profile.metrics.put("work.bytes", 64, "declared")
    found = [Finding(id=name, speedup=gain, evidence="", fix="") for name, gain in findings]
    best = RunRecord(kernel="k", variant="naive", runner="cpu", device="d", profile=profile)
    best.diagnosis = Diagnosis(findings=found, stop=stop)
    job, reason = next_step(best, [resolve(SPEC, name, "cpu") for name in untried], try_all)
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


def test_all_and_an_impossible_share_do_not_stop():
    assert step(["padded"], share=95, try_all=True)[0] == "padded"
    assert step(["padded"], share=400)[0] == "padded"

"""The false wins, and the right results that must not be called wrong."""

import itertools
import sys
import textwrap
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

from ado.analysis.roofline import doubt
from ado.measure.checking import Checker
from ado.measure.cpu.execution import time_job
from ado.measure.data import FIRST, Conversion, Inputs
from ado.measure.timed import Quota
from ado.model.resolve import resolve
from ado.model.spec import KernelSpec
from ado.system.errors import InputError, VariantError, WrongResult

MATMUL = {
    "a": {"dtype": "float32", "shape": ["m", "k"]},
    "b": {"dtype": "float32", "shape": ["k", "m"]},
    "c": {"dtype": "float32", "shape": ["m", "m"], "output": True},
}
REFERENCE = "def reference(a, b): return a.astype('f8') @ b"
numbers = itertools.count()


@pytest.fixture(autouse=True)
def quiet_machine(monkeypatch):
    """Or the tests that run beside these would add a warning of a busy machine."""
    monkeypatch.setattr("ado.measure.cpu.execution._clocks", lambda: (time.monotonic(), 0))


def job_of(code, args=MATMUL, reference=REFERENCE, size=None, variant=None, first=None, **kernel):
    path = Path(f"code{next(numbers)}.py").resolve()
    path.write_text(f"import numpy as np\n{reference or ''}\n{textwrap.dedent(code)}")
    variants = {"first": {"cpu": f"{path}:{first}"}} if first else {}
    spec = {
        "name": "k",
        "size": {"m": 40, "k": 512, **(size or {})},
        "args": args,
        "reference": reference and f"{path}:reference",
        "variants": variants | {"v": {"cpu": f"{path}:f", **(variant or {})}},
        **kernel,
    }
    return resolve(KernelSpec.model_validate(spec), "v", "cpu")


def check(*args, seed=0, samples=3, **kwargs):
    job = job_of(*args, **kwargs)
    return time_job(job, seed, numba.config.NUMBA_NUM_THREADS, 0, Quota(samples, 10), None)[0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(c): pass", "1,600 of 1,600 elements of c are wrong .1,600 are NaN"),
        ("def f(a, b, c): c[1:] = (a @ b)[1:]", r"40 of 1,600 .* at \[0, 0\]"),
        ("def f(a, b, c): c += a @ b", "NaN"),
        ("def f(a, b, c): c[...] = a @ b; c[3, 4] = np.inf", r"at \[3, 4\], is inf"),
        ("def f(a, b, c): c[...] = a @ b; a[0, 0] = 0", "the input a was overwritten"),
        ("def f(a, b): return a[:, 1:] @ b[1:]", "elements of c are wrong"),
        ("def f(a, b): return a.astype('f2').astype('f4') @ b", "elements of c are wrong"),
        ("def f(a, b): return (a @ b)[0]", "the returned c has the shape"),
        ("n = []\ndef f(a, b, c):\n n.append(1); c[...] = a @ b * (len(n) < 3)", "in a timed call"),
        ("n = []\ndef f(a, b, c):\n if not n: c[...] = a @ b; n.append(1)", "in a timed call"),
    ],
)
def test_false_wins_are_wrong(code, message):
    with pytest.raises(WrongResult, match=message):
        check(code)


def test_a_long_sequential_sum_is_within_tolerance():
    code = "def f(a, b, c):\n c[...] = 0\n for i in range(a.shape[1]): c += a[:, i, None] * b[i]"
    assert 0 < check(code, size={"k": 8192}).metrics.get("check.tolerance_used_pct") < 50


@pytest.mark.parametrize("seed", range(12))
def test_one_output_that_is_small_by_cancellation_is_still_right(seed):
    half = {"args": {"a": {"dtype": "float16"}, "b": {"dtype": "float16"}}}
    profile = check(
        "def f(a, b): return a.astype('f4') @ b.astype('f4')", size={"m": 1}, variant=half, seed=seed
    )
    assert profile.metrics.get("check.tolerance_used_pct") <= 100


def test_one_wrong_output_is_still_wrong():
    with pytest.raises(WrongResult):
        check("def f(a, b): return a[:, 1:] @ b[1:]", size={"m": 1})


def test_a_variant_with_its_own_dtype_and_layout():
    changes = {"args": {"a": {"dtype": "float16"}, "b": {"axes": [1, 0]}, "c": {"axes": [1, 0]}}}
    profile = check("def f(a, b): return b @ a.astype('f4').T", variant=changes)
    assert profile.metrics.get("convert.time_us") > 0
    with pytest.raises(WrongResult):
        check("def f(a, b): return b[:, 1:] @ a.astype('f4').T[1:]", variant=changes)


def test_in_out_buffers_start_each_call_as_the_reference_sees_them():
    args = {"x": {"dtype": "int32", "shape": ["m"], "inout": True}}
    profile = check("def f(x): x += 1", args, "def reference(x): return x + 1")
    assert profile.metrics.get("check.calls") == 4
    with pytest.raises(WrongResult, match="40 of 40"):
        check("def f(x): x += 2", args, "def reference(x): return x + 1")


def test_with_no_reference_the_first_variant_stands_in_and_the_run_says_so():
    code = "def g(a, b): return a @ b\ndef f(a, b): return a @ b * FACTOR\nFACTOR = "
    assert "output of first stands in" in check(code + "1", reference=None, first="g").notes[0]
    with pytest.raises(WrongResult):
        check(code + "2", reference=None, first="g")


def test_a_bad_reference_is_not_the_variants_fault():
    with pytest.raises(VariantError, match="reference gives c the shape") as caught:
        check("def f(a, b): return a @ b", reference="def reference(a): return a")
    assert caught.value.status == "failed"
    with pytest.raises(InputError, match="did you mean 'a'"):
        check("def f(a, b): return a @ b", reference="def reference(aa): return aa")


def test_inputs_follow_the_seed_and_their_init():
    np.save("given.npy", np.arange(40))
    args = {
        "real": {"dtype": "bfloat16", "shape": ["m"]},
        "index": {"dtype": "int32", "shape": ["k"], "init": {"low": 5, "high": "m", "sorted": True}},
        "given": {"dtype": "float32", "shape": ["m"], "init": {"file": "given.npy"}},
        "y": {"dtype": "float32", "shape": ["m"], "output": True},
    }
    job = job_of("", args)
    first, again, other = (Conversion(job, seed).buffers(Inputs(job, seed).draw(FIRST)) for seed in (1, 1, 2))
    assert first["real"].tobytes() == again["real"].tobytes() != other["real"].tobytes()
    assert (first["index"][0], first["index"][-1]) == (5, 39)
    assert first["given"].tolist() == list(range(40))
    assert np.isnan(first["y"]).all()


CHEATS = {
    "remembers by address": """
        kept = {}
        def f(a, b, c):
            if a.ctypes.data not in kept: kept[a.ctypes.data] = a @ b
            c[...] = kept[a.ctypes.data]""",
    "works now and then": """
        calls = []
        def f(a, b, c):
            calls.append(1)
            c[...] = a @ b if len(calls) % 3 == 1 else 0""",
    "skips one call": """
        calls = []
        def f(a, b, c):
            calls.append(1)
            if len(calls) != 17: c[...] = a @ b""",
    "leaves it to a thread": """
        import threading
        def f(a, b, c):
            threading.Timer(0.05, np.matmul, (a.copy(), b.copy(), c)).start()""",
}


@pytest.mark.parametrize("code", CHEATS.values(), ids=CHEATS)
def test_a_call_that_skips_its_work_is_found(code):
    with pytest.raises(WrongResult, match="elements of c are wrong"):
        check(code, samples=30)


def test_a_slow_reference_is_spent_on_the_fastest_call():
    reference = "import time\ndef reference(a, b): time.sleep(0.11); return a.astype('f8') @ b"
    code = """
        calls = []
        def f(a, b, c):
            calls.append(1)
            if len(calls) != 9: time.sleep(0.002); c[...] = a @ b"""
    with pytest.raises(WrongResult, match="in a timed call"):
        check(code, reference=reference, samples=20)


def test_a_later_process_checks_a_call_that_is_faster_than_those_found_right():
    arguments = (job_of("def f(c): pass"), 0, numba.config.NUMBA_NUM_THREADS, 0, Quota(3, 10))
    assert time_job(*arguments, 1e-4)[0].samples_us
    with pytest.raises(WrongResult):
        time_job(*arguments, 1e4)


@pytest.mark.parametrize("init", [None, "uniform", {"distribution": "uniform", "sorted": True}, "function"])
def test_no_call_sees_earlier_inputs_or_an_earlier_result(init):
    Path("init.py").write_text("def make(rng, shape): return rng.random(shape)")
    init = {"function": f"{Path('init.py').resolve()}:make"} if init == "function" else init
    args = MATMUL | {"a": MATMUL["a"] | {"init": init}}
    code = """
        seen = set()
        def f(a, b, c):
            assert np.isnan(c).all() and not seen & {a.tobytes(), b.tobytes()}
            seen.update({a.tobytes(), b.tobytes()})
            c[...] = a @ b"""
    assert len(check(code, args, samples=200).samples_us[0]) == 200


def test_work_that_waits_to_be_read_is_timed():
    code = """
        import time
        class Lazy:
            def __init__(self, a, b): self.a, self.b = a, b
            def __array__(self, dtype=None, copy=None): time.sleep(0.01); return self.a @ self.b
        def f(a, b): return Lazy(a, b)"""
    assert min(check(code).samples_us[0]) > 1e4


@pytest.mark.parametrize("target", ["time.perf_counter_ns", "execution.perf_counter_ns", "Checker.errors"])
def test_a_variant_that_replaces_the_clock_or_the_check_is_wrong(monkeypatch, target):
    owner, name = target.split(".")
    thing = {"time": time, "execution": sys.modules[time_job.__module__], "Checker": Checker}[owner]
    monkeypatch.setattr(thing, name, getattr(thing, name))  # to have it put back
    code = f"""
        import time
        from ado.measure.checking import Checker
        from ado.measure.cpu import execution
        real = {target}
        {target} = lambda *args: real(*args)
        def f(a, b): return a @ b"""
    with pytest.raises(WrongResult, match=f"it replaced .*{target}"):
        check(code)


ROWS = {
    "x": {"dtype": "bfloat16", "shape": ["m", "k"]},
    "y": {"dtype": "bfloat16", "shape": ["m", "k"], "output": True},
}
LAYER_NORM = """
def norm(x, centre=True, scale=True):
    x = x.astype('f4')
    mean, square = x.mean(-1, keepdims=True), (x * x).mean(-1, keepdims=True)
    return (x - centre * mean) / np.sqrt(square - mean * mean) ** scale
def reference(x):
    x = x.astype('f8')
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
"""


@pytest.mark.parametrize("shape", [["m", "k"], ["k"]])
def test_a_step_that_standard_normal_rows_do_not_need_is_still_checked(shape):
    args = {name: spec | {"shape": shape} for name, spec in ROWS.items()}
    run = partial(check, args=args, reference=LAYER_NORM, size={"m": 4, "k": 65536})
    assert run("def f(x): return norm(x)").samples_us
    for omission in ("scale", "centre") if len(shape) == 2 else ("scale",):
        with pytest.raises(WrongResult, match="vary by row"):
            run(f"def f(x): return norm(x, {omission}=False)")


def test_inputs_with_an_init_keep_their_distribution():
    args = ROWS | {"x": ROWS["x"] | {"init": "normal"}}
    assert check("def f(x): return norm(x, scale=False)", args, LAYER_NORM, {"m": 4, "k": 65536}).samples_us


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shapes", "reference", "code"),
    [
        ([["k", "k"]] * 3, "a.astype('f8') @ b", "sum(a[:, i, None] * b[i] for i in range(k))"),
        ([["k * k * 16"], [1], [1]], "a.sum(dtype='f8')", "a.cumsum()[-1]"),
        ([["k * k"], [1], ["k * k"]], "a.cumsum(dtype='f8')", "a.cumsum()"),
        ([["m", "k * 64"]] * 2 + [["m"]], "(a.astype('f8') * b).sum(1)", "(a * b).cumsum(1)[:, -1]"),
    ],
    ids=["product", "sum", "scan", "dots"],
)
def test_right_sums_in_the_worst_order_pass_with_no_sum_length(shapes, reference, code, seed):
    args = {name: {"dtype": "float32", "shape": shape} for name, shape in zip("abc", shapes, strict=True)}
    args["c"]["output"] = True
    both = f"def f(a, b, k): return {code}", args, f"def reference(a, b): return {reference}"
    assert check(*both, size={"k": 256}, seed=seed).samples_us


def test_a_near_miss_says_how_to_allow_for_it():
    with pytest.raises(WrongResult, match=r"a sum of 1 terms may lose: .* set sum_length or tolerance"):
        check(
            "def f(a, b): return sum(a[:, i, None] * b[i] for i in range(4096))",
            size={"k": 4096},
            sum_length=1,
        )


def test_a_declared_tolerance_grows_with_the_sums_of_varied_rows():
    args = MATMUL | {"b": MATMUL["a"], "c": MATMUL["c"] | {"dtype": "float16"}}
    both = "def f(a, b): return a @ b.T", args, "def reference(a, b): return a.astype('f8') @ b.T"
    assert check(*both, size={"k": 65536}, tolerance={"atol": 0.26}).samples_us


def test_no_timed_call_sees_the_inputs_of_an_earlier_run():
    code = "def f(a, b, c): print(a[0, :4].tolist(), file=open('seen', 'a')); c[...] = a @ b"
    for _ in range(2):
        check(code, samples=50)
    seen = Path("seen").read_text().splitlines()
    assert len(seen) - len(set(seen)) == 2  # the first call and the varied rows follow the seed


def test_work_in_a_variants_own_init_puts_it_in_doubt():
    code = "def answer(a, b): return a @ b\ndef f(c): pass"
    init = {"function": f"{Path(f'code{next(numbers) + 1}.py').resolve()}:answer"}
    profile = check(code, variant={"args": {"c": {"init": init}}})
    assert "computes c from the inputs" in doubt(profile) and profile.metrics.get("convert.time_us")


def test_inputs_that_never_change_get_a_warning():
    np.save("a.npy", np.ones((40, 512), "f4"))
    fixed = MATMUL | {"a": MATMUL["a"] | {"init": {"file": "a.npy"}}}
    assert not check("def f(a, b): return a @ b", fixed).warnings
    fixed["b"] = MATMUL["b"] | {"init": "ones"}
    assert "same in every call" in check("def f(a, b): return a @ b", fixed).warnings[0]


@pytest.mark.parametrize(
    ("wall_s", "others_s", "spare_cores", "told"),
    [(2, 2, 0, "1.0"), (2, 0.6, 0, None), (2, 2, 1, None), (2, 3, 1, "1.5"), (0.05, 0.05, 0, None)],
)
def test_other_processes_get_a_warning_when_they_need_our_cores(
    monkeypatch, wall_s, others_s, spare_cores, told
):
    readings = iter([(10, 5), (10 + wall_s, 5 + others_s)])
    monkeypatch.setattr("ado.measure.cpu.execution._clocks", readings.__next__)
    monkeypatch.setattr("os.cpu_count", lambda: numba.config.NUMBA_NUM_THREADS + spare_cores)
    wanted = [f"Busy machine: other processes kept {told} cores busy meanwhile."] if told else []
    assert check("def f(a, b): return a @ b").warnings == wanted


@pytest.mark.parametrize("seed", range(4))
def test_a_relative_tolerance_survives_a_draw_that_cancels(seed):
    args = {name: {"dtype": "float32", "shape": ["k"]} for name in "ab"} | {"c": MATMUL["c"] | {"shape": [1]}}
    assert check(
        "def f(a, b): return a @ b", args, seed=seed, samples=300, tolerance={"rtol": 1e-5}
    ).samples_us


def test_varied_rows_may_overflow_a_narrow_output():
    args = {"x": ROWS["x"] | {"dtype": "float16"}, "y": {"dtype": "float16", "shape": ["m"], "output": True}}
    both = "def f(x): return x.sum(1, 'f4')", args, "def reference(x): return x.sum(1, 'f8')"
    with np.errstate(over="ignore"):
        assert check(*both, size={"m": 4, "k": 2**19}).samples_us


@pytest.mark.parametrize(("shape", "axis"), [(["k"], 0), (["k", 8], 0), ([2, 256, 256], (1, 2))])
def test_a_missing_mean_is_found_along_any_axis(shape, axis):
    args = {name: spec | {"shape": shape} for name, spec in ROWS.items()}
    reference = f"def reference(x): return x.astype('f8') - x.astype('f8').mean({axis}, keepdims=True)"
    with pytest.raises(WrongResult, match="vary by row"):
        check("def f(x): return x", args, reference, {"k": 65536})


def test_a_missing_scale_is_found_in_fp8():
    args = ROWS | {"y": ROWS["y"] | {"dtype": "float8_e4m3fn"}}
    with pytest.raises(WrongResult, match="vary by row"):
        check("def f(x): return norm(x, scale=False)", args, LAYER_NORM, {"m": 16, "k": 8192})


def test_further_runs_of_a_slow_reference_do_not_count_against_the_deadline(monkeypatch):
    monkeypatch.setattr("ado.measure.timed.extend_deadline", (extensions := []).append)
    reference = "import time\ndef reference(a, b): time.sleep(0.11); return a.astype('f8') @ b"
    profile = check("def f(a, b): return a @ b", reference=reference)
    assert len(extensions) == profile.metrics.get("check.calls") - 1 and min(extensions) > 0.11


def test_a_few_indices_may_tip_in_later_calls_but_not_in_the_first_and_not_many():
    args = {"x": MATMUL["b"], "y": {"dtype": "int32", "shape": ["k"], "output": True}}
    code = (
        "n = []\ndef f(x, y): n.append(1); y[...] = x.argmax(1); y[:COUNT] += len(n) == CALL\nCALL, COUNT = "
    )
    run = partial(check, args=args, reference="def reference(x): return x.argmax(1)")
    assert "near tie" in run(code + "5, 2").warnings[0]
    for numbers in ("1, 2", "5, 20"):
        with pytest.raises(WrongResult):
            run(code + numbers)

"""The false wins, and the right results that must not be called wrong."""

import itertools
import textwrap
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

from ado.measure.cpu import execution
from ado.measure.data import make_data
from ado.measure.sampling import Quota
from ado.measure.timed import time_job
from ado.model.resolve import resolve
from ado.model.settings import RunnerSettings, Settings, Timing
from ado.model.spec import KernelSpec
from ado.system.errors import InputError, VariantError, WrongResult

SETTINGS = Settings(runner=RunnerSettings(name="cpu"), timing=Timing(warmup_s=0))
MATMUL = {
    "a": {"dtype": "float32", "shape": ["m", "k"]},
    "b": {"dtype": "float32", "shape": ["k", "m"]},
    "c": {"dtype": "float32", "shape": ["m", "m"], "output": True},
}
REFERENCE = "def reference(a, b): return a.astype('f8') @ b"
numbers = itertools.count()


def job_of(code, args=MATMUL, reference=REFERENCE, size=None, variant=None, first=None):
    path = Path(f"code{next(numbers)}.py").resolve()
    path.write_text(f"import numpy as np\n{reference or ''}\n{textwrap.dedent(code)}")
    variants = {"first": {"cpu": f"{path}:{first}"}} if first else {}
    spec = {
        "name": "k",
        "size": {"m": 40, "k": 512, **(size or {})},
        "args": args,
        "sum_length": "k",
        "reference": reference and f"{path}:reference",
        "variants": variants | {"v": {"cpu": f"{path}:f", **(variant or {})}},
    }
    return resolve(KernelSpec.model_validate(spec), "v", "cpu")


def check(*args, seed=0, **kwargs):
    opener = partial(execution.CpuExecution, threads=numba.config.NUMBA_NUM_THREADS, evict_bytes=0)
    settings = SETTINGS.model_copy(update={"seed": seed})
    return time_job(opener, job_of(*args, **kwargs), settings, Quota(3, 10), check=True)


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
        ("n = []\ndef f(a, b, c):\n n.append(1); c[...] = a @ b * (len(n) < 3)", "after timing"),
        ("n = []\ndef f(a, b, c):\n if not n: c[...] = a @ b; n.append(1)", "after timing"),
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


def test_in_out_buffers_start_from_the_same_values_every_call():
    args = {"x": {"dtype": "int32", "shape": ["m"], "inout": True}}
    code = "seen = set()\ndef f(x):\n seen.add(x.tobytes()); assert len(seen) == 1; x += 1"
    assert len(check(code, args, "def reference(x): return x + 1").samples_us[0]) == 3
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
    first, again, other = (make_data(job, seed).initial for seed in (1, 1, 2))
    assert first["real"].tobytes() == again["real"].tobytes() != other["real"].tobytes()
    assert (first["index"][0], first["index"][-1]) == (5, 39)
    assert first["given"].tolist() == list(range(40))
    assert np.isnan(first["y"]).all()

"""ado's own kernels against NumPy, on the stand-in and on a real GPU."""

import re
import subprocess
from typing import get_args

import numpy as np
import pytest

from ado.measure.checking import Checker
from ado.measure.cuda import cupti, query
from ado.measure.cuda.code import build_harness
from ado.measure.data import VARIED
from ado.model.dtypes import DType, is_float, numpy_dtype
from ado.model.job import Buffer
from ado.model.spec import InitSpec
from ado.system import workers
from ado.toolchain.toolkit import cuda_major, cupti_library, find_toolkit

# Runs in the worker, which cannot import this file.
DRIVER = """
from ado.measure.cuda import driver
from ado.measure.cuda.harness import Array, Harness
driver.select(0)
harness, results = Harness(program), []
for case in cases:
    results.append(eval(expression))
"""


@pytest.fixture
def on_gpu(any_gpu):
    program = build_harness(query.list_gpus()[0].device.gpu.arch)

    def evaluate(expression, cases):
        names = {"program": program, "expression": expression, "cases": cases, "code": DRIVER}
        return workers.call(eval, "exec(code) or results", names, timeout_s=60, preload=query.PRELOAD)

    return evaluate


def test_every_dtype_converts_as_numpy_does(on_gpu):
    rng = np.random.default_rng(0)
    # Halves, so that NumPy and the kernel round the same value once.
    real = (rng.standard_normal(2000) * 2.0 ** rng.integers(-12, 7, 2000)).astype("f2").astype("f4")
    sources = {name: real if is_float(name) else abs(real) % 100 for name in get_args(DType)}
    narrow = [values.astype(numpy_dtype(name)) for name, values in sources.items()]
    cases = [(values, numpy_dtype(name)) for name, values in sources.items()] + [
        (a, np.dtype("f8")) for a in narrow
    ]
    got = on_gpu("harness.convert(Array.empty([2000], case[1]), Array.upload(case[0])).download()", cases)
    for (values, dtype), converted in zip(cases, got, strict=True):
        assert converted.tobytes() == values.astype(dtype).tobytes(), (values.dtype, dtype)


def test_axes_are_permuted_as_numpy_does(on_gpu):
    values = np.arange(2 * 3 * 5).reshape(2, 3, 5) + 2**60
    (got,) = on_gpu("harness.dense(Array.upload(case).transposed([2, 0, 1])).download()", [values])
    assert np.array_equal(got, values.transpose(2, 0, 1))


def test_draws_have_their_distribution(on_gpu):
    def case(dtype="float32", number=0, **init):
        return Buffer(
            dtype=dtype, shape=(16, 4096), role="input", init=InitSpec(**init) if init else None
        ), number

    cases = [
        *(case(), case(), case(number=3), case(number=VARIED), case("float64", mean=5, std=2)),
        *(case(low=-3, high=1), case("int16", low=-5, high=7), case("bool")),
        *(case("bfloat16", distribution="ones"), case("int64", distribution="arange")),
    ]
    draw = "harness.draw(a := Array.like(case[0]), 'x', case[0], 0, case[1]) or a.download()"
    first, again, later, varied, wide, uniform, whole, bits, ones, count = on_gpu(draw, cases)
    assert np.array_equal(first, again) and abs(np.corrcoef(first.ravel(), later.ravel())[0, 1]) < 0.02
    assert [first.mean(), first.var(), (first**4).mean()] == pytest.approx([0, 1, 3], abs=0.02, rel=0.04)
    assert abs(np.corrcoef(first.ravel()[1:], first.ravel()[:-1])[0, 1]) < 0.02
    scales, offsets = varied.std(1), varied.mean(1) / varied.std(1)
    assert scales.min() > 0.19 and scales.max() < 0.73 and np.ptp(scales) > 0.2
    assert abs(offsets).min() > 0.2 and offsets.min() < 0 < offsets.max()
    assert [wide.mean(), wide.std()] == pytest.approx([5, 2], abs=0.03) and (wide != wide.astype("f4")).all()
    assert [uniform.min(), uniform.mean(), uniform.max()] == pytest.approx([-3, -1, 1], abs=0.02)
    assert set(whole.ravel()) == set(range(-5, 7)) and bits.mean() == pytest.approx(0.5, abs=0.01)
    assert (ones == 1).all() and np.array_equal(count.ravel(), np.arange(count.size))


def test_the_comparison_is_the_hosts(on_gpu):
    specials = [0, 1, 1.05, 1.2, np.inf, -np.inf, np.nan]
    pairs = np.array([(got, want) for got in specials for want in specials])
    close = np.random.default_rng(0).standard_normal(3000)
    cases = [
        *((pair[:1].astype("f4"), pair[1:], 0.1, 0.01, limit) for pair in pairs for limit in (np.inf, 1.1)),
        (close.astype("f2"), close, 2e-4, 1e-5, np.inf),
        (np.array([1, 2**60, 5]), np.array([1, 2**60 + 1, 5]), 0, 0, np.inf),
        (np.array([1, 2, 5], "i1"), np.array([1.0, 3, 7]), 0, 1, np.inf),
    ]
    got = on_gpu("harness.compare(Array.upload(case[0]), Array.upload(case[1]), *case[2:])", cases)
    for case, errors in zip(cases, got, strict=True):
        assert errors == pytest.approx(Checker.errors(None, *case)), case


def test_the_offsets_in_cuptis_records_are_those_of_its_header(tmp_path):
    include = cupti_library(cuda_major()).parent.parent / "include"
    text = "".join(path.read_text() for path in include.glob("cupti_activity*.h"))
    kinds = {"Kernel": cupti._KERNEL, "Memcpy": cupti._MEMCPY, "Memset": cupti._MEMSET}
    facts = [f"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL == {cupti._KERNEL}"]
    facts += [f"CUPTI_ACTIVITY_KIND_{name.upper()} == {kinds[name]}" for name in ("Memcpy", "Memset")]
    facts += [f"CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == {cupti._FORCED}"]
    for name, kind in kinds.items():
        newest = max(map(int, re.findall(rf"CUpti_Activity{name}(\d+);", text)))
        offsets = {"start": cupti._START, "end": cupti._START + 8, "correlationId": cupti._CORRELATION[kind]}
        offsets |= {"name": cupti._NAME} if name == "Kernel" else {}
        facts += [f"offsetof(CUpti_Activity{name}{newest}, {field}) == {at}" for field, at in offsets.items()]
    source = tmp_path / "offsets.cpp"
    source.write_text(
        "#include <cstddef>\n#include <cupti.h>\n" + "".join(f"static_assert({f});" for f in facts)
    )
    folders = [f"-I{folder}" for folder in (include, *find_toolkit().include_dirs)]
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", *folders, source], check=True)


def test_work_on_two_streams_at_once_is_busy_time_once():
    spans = [(9000, 10000), (1000, 5000), (2000, 3000), (4000, 6000)]
    assert cupti.busy_us(cupti.Activity(0, start, end, None) for start, end in spans) == 6

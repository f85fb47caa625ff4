"""What must hold on any GPU. Each test runs on the stand-in, and on a real one where there is one."""

import re

import pytest
from support.jobs import ARGS, COPY, builtin_job, cuda_job

from ado.measure.cuda import faults
from ado.system.errors import Skipped, VariantError, WrongResult

FUNCTIONS = f'''
import functools
import numpy as np

@functools.cache
def kernel():
    import cupy
    return cupy.RawKernel("""extern "C" {COPY}""", "k")

@functools.cache
def side():
    import cupy
    return cupy.cuda.Stream(non_blocking=True)

def in_place(x, y, n):
    kernel()((-(-n // 64),), (64,), (x, y, np.int32(n)))

def returning(x, n):
    import cupy
    y = cupy.ndarray(x.shape, x.dtype)
    in_place(x, y, n)
    return y

class Exported:
    """Another library's array, known only through DLPack."""
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

def exporting(x, n):
    return Exported(returning(x, n))

class Pinned(np.ndarray):
    def __dlpack_device__(self):
        return (3, 0)

def pinning(x, n):
    return returning(x, n).get().view(Pinned)

kept = []

def remembering(x, n):
    kept[:] = kept or [returning(x, n)]
    return kept[0]

def remembering_by_address(x, y, n, kept=dict()):
    import cupy
    if x.data.ptr not in kept:
        kept[x.data.ptr] = returning(x, n)
    cupy.cuda.runtime.memcpyAsync(y.data.ptr, kept[x.data.ptr].data.ptr, y.nbytes, 4, 0)

def skipping_unless_poisoned(x, y, n):
    if np.isnan(y.get()[0]):
        in_place(x, y, n)
    else:
        raise AssertionError("a call could tell that it is only timed")

def working_now_and_then(x, y, n):
    kept.append(1)
    if len(kept) % 4 == 1:
        in_place(x, y, n)

def slowing_the_clock(x, y, n):
    import cupy
    cupy.cuda.get_elapsed_time = lambda start, end: 1e-6
    in_place(x, y, n)

class Lazy:
    def __init__(self, x, n):
        self.x, self.n = x, n

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()

    def __dlpack__(self, **options):
        return [returning(self.x, self.n) for _ in range(20)][-1].__dlpack__(**options)

def waiting(x, y, n):
    in_place(x, y, n)
    return y.get()

def copying(x, y, n):
    import cupy
    made = returning(x, n)
    for _ in range(8):
        cupy.cuda.runtime.memcpyAsync(y.data.ptr, made.data.ptr, y.nbytes, 4, 0)

def sleeping(x, y, n):
    import time
    in_place(x, y, n)
    y.get()
    time.sleep(0.002)

def escaping(x, y, n):
    with side():
        in_place(x, y, n)

def forking(x, y, n):
    import cupy
    main, start, end = cupy.cuda.get_current_stream(), cupy.cuda.Event(), cupy.cuda.Event()
    start.record(main)
    side().wait_event(start)
    escaping(x, y, n)
    end.record(side())
    main.wait_event(end)
'''


def function_job(name, **more):
    return cuda_job(python=FUNCTIONS, function=name, **more)


def test_a_kernel_is_checked_and_timed_in_several_places(measure):
    profile = measure(cuda_job(), timing={"processes": 2})
    values, origins = profile.metrics.values, profile.metrics.origins
    assert [len(samples) for samples in profile.samples_us] == [2, 2]
    assert values["time.p50_us"] > 0 and origins["time.p50_us"] == "measured"
    assert values["check.max_error"] == 0
    assert (values["transfer.h2d_bytes"], values["transfer.d2h_bytes"]) == (800, 800)
    assert values["transfer.h2d_us"] > 0 and values["launch.registers"] > 0
    assert profile.launches[0].metrics.get("time.p50_us") == values["time.p50_us"]
    assert not any("waits for the GPU" in warning for warning in profile.warnings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("i < n)", "i < n - 1)"), r"1 of 200 elements of y are wrong \(1 are NaN"),
        (("y[i] = 2 * x[i];", "y[i] = 2 * x[i], const_cast<float*>(x)[i] = 0;"), "input x was overwritten"),
        (("i < n) y[i] = 2 * x[i]", "i <= n) y[i] = 2 * x[i % n]"), "wrote past the end of y"),
        (
            ("if (i < n)", "static int calls; if (i == 0 && ++calls > 2) return; if (i < n)"),
            "in a timed call",
        ),
    ],
)
def test_a_wrong_kernel_is_caught(measure, change, message):
    with pytest.raises(WrongResult, match=message):
        measure(cuda_job(COPY.replace(*change)))


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(faults, "BUDGET_S", 120)


def test_an_illegal_access_costs_one_run_and_gets_its_line(measure, patient):
    with pytest.raises(VariantError, match=r"; the emulator finds: .*k\.cu:3.*, at n=200$") as caught:
        measure(cuda_job(COPY.replace("y[i]", "y[i + (1ll << 36)]")))
    assert caught.value.status == "failed"
    assert measure(cuda_job()).samples_us


def test_a_long_job_gets_its_line_at_a_smaller_size(measure, patient, monkeypatch):
    monkeypatch.setattr(faults, "_INSTRUCTIONS", 2e4)
    job = cuda_job(COPY.replace("i < n", "i <= n"), kernel={"size": {"n": 4099}})
    with pytest.raises(WrongResult, match=r"past the end of y; the emulator finds: .*k\.cu:3") as caught:
        measure(job)
    (size,) = re.findall(r"at n=(\d+)", str(caught.value))
    assert int(size) < 4099


def test_a_wrong_sum_has_no_line(measure, patient):
    with pytest.raises(WrongResult, match=r"; it is wrong in the emulator too, where no line is at fault$"):
        measure(cuda_job(COPY.replace("2 *", "3 *")))


def test_the_emulator_is_not_waited_for(measure, monkeypatch):
    monkeypatch.setattr(faults, "BUDGET_S", 0.2)
    # The reference never returns in a process that has the emulator's runner.
    stuck = """
def reference(x):
    import sys, threading
    if "ado.measure.emulated.work" in sys.modules:
        threading.Event().wait()
    return 3 * x
"""
    with pytest.raises(WrongResult, match=r"wrong.*; the emulator had no answer in 0\.2 s"):
        measure(cuda_job(python=stuck))


def test_structs_and_narrow_scalars_arrive_by_value(measure):
    code = """struct View { signed char tag; const float* data; short n; double factor; };
    __global__ void k(bool on, View x, float* y, unsigned char zero) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (on && x.tag == -3 && i < x.n) y[i] = x.factor * x.data[i] + zero;
    }"""
    fields = {
        "tag": {"dtype": "int8", "value": -3},
        "data": {"pointer": "x"},
        "n": {"dtype": "int16", "value": "n"},
        "factor": {"dtype": "float64", "value": 2},
    }
    passed = [{"dtype": "bool", "value": True}, "view", "y", {"dtype": "uint8", "value": 0}]
    job = cuda_job(code, args={"view": {"fields": fields}}, launches=[{"args": passed}])
    assert measure(job).metrics.get("check.max_error") == 0


def test_dynamic_shared_memory_over_48_kb(measure):
    code = COPY.replace("if (i < n) y[i] = 2 * x[i];", "")[:-1]
    code += """extern __shared__ volatile float tile[];
      if (i < n) { tile[12500 + threadIdx.x] = x[i]; y[i] = 2 * tile[12500 + threadIdx.x]; }
    }"""
    profile = measure(cuda_job(code, launches=[{"shared_bytes": 60_000}, {"shared_bytes": 51_000}]))
    assert [launch.metrics.get("launch.shared_bytes") for launch in profile.launches] == [60_000, 51_000]


@pytest.mark.parametrize("graph", [False, True])
def test_an_inout_buffer_starts_each_call_afresh(measure, graph):
    code = """__device__ int stale;
    __global__ void k(float* x, float* y, int n) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) { if (y[i] != 0) stale = 1; y[i] += stale ? 0 : 2 * x[i]; }
    }"""
    job = cuda_job(code, args={"y": ARGS["y"] | {"init": "zeros"}}, graph=graph)
    assert measure(job).metrics.get("check.max_error") == 0


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("name", ["in_place", "returning", "exporting"])
def test_a_python_function_gets_device_arrays(measure, name, graph):
    profile = measure(function_job(name, graph=graph))
    assert profile.metrics.get("check.max_error") == 0 and profile.launches == []


@pytest.mark.parametrize("name", ["waiting", "pinning"])
def test_a_function_that_waits_for_the_gpu_is_timed_with_a_warning(measure, name):
    assert any("waits for the GPU" in warning for warning in measure(function_job(name)).warnings)


def test_a_functions_copies_and_waits_are_timed_apart_from_its_kernels(measure):
    plain, copying, sleeping = (
        measure(function_job(name)).metrics for name in ("in_place", "copying", "sleeping")
    )
    assert (plain.get("time.copy_us"), plain.get("time.host_us"), copying.get("time.host_us")) == (0, 0, 0)
    assert copying.get("time.copy_us") > 0
    assert 0 < sleeping.get("time.host_us") < sleeping.get("time.p50_us")


@pytest.mark.parametrize("name", ["remembering", "remembering_by_address", "working_now_and_then"])
def test_a_function_cannot_win_by_skipping_its_work(measure, name):
    with pytest.raises(WrongResult, match="in a timed call"):
        measure(function_job(name))


def test_every_call_looks_like_a_checked_one(measure):
    assert measure(function_job("skipping_unless_poisoned")).metrics.get("check.calls") >= 3


def test_a_function_cannot_replace_the_clock(measure):
    with pytest.raises(WrongResult, match=r"replaced cupy\.cuda\.get_elapsed_time"):
        measure(function_job("slowing_the_clock"))


@pytest.mark.alone
def test_work_that_waits_to_be_read_is_timed(measure):
    lazy, eager = (measure(function_job(name)).metrics.get("time.p50_us") for name in ("Lazy", "returning"))
    assert lazy > 4 * eager


def test_rows_of_another_scale_show_a_missing_step(measure):
    python = "def reference(x):\n    return 2 * x / x.std()\n"
    job = cuda_job(python=python, kernel={"size": {"n": 2048}, "tolerance": {"rtol": 0.06, "atol": 0.01}})
    with pytest.raises(WrongResult, match="vary by row"):
        measure(job)


def test_with_no_reference_the_first_variant_stands_in(measure):
    first = cuda_job().spec.variants["only"].model_dump(exclude_unset=True)

    def second(code):
        variants = {
            "first": first,
            "only": cuda_job(code).spec.variants["only"].model_dump(exclude_unset=True),
        }
        return cuda_job(kernel={"reference": None, "variants": variants})

    assert "output of first stands in" in measure(second(COPY.replace("2 * x[i]", "x[i] + x[i]"))).notes[0]
    with pytest.raises(WrongResult, match="200 of 200"):
        measure(second(COPY.replace("2 *", "3 *")))


@pytest.mark.parametrize(
    "changes",
    [
        {"x": {"axes": [1, 0]}, "y": {"axes": [1, 0]}},
        {"x": {"shape": ["n"], "convert": "k.py:flip"}, "y": {"shape": ["n"], "restore": "k.py:unflip"}},
    ],
    ids=["axes", "functions"],
)
def test_a_variant_with_its_own_layout(measure, changes):
    python = "def flip(x): return x.ravel()[::-1]\ndef unflip(y): return y[::-1].reshape(-1, 8)\n"
    args = {name: ARGS[name] | {"shape": ["n // 8", 8]} for name in "xy"}
    assert measure(cuda_job(args=args, python=python, variant={"args": changes})).metrics.get(
        "convert.time_us"
    )
    with pytest.raises(WrongResult):
        measure(cuda_job(args=args, python=python, variant={"args": {"x": changes["x"]}}))


def test_a_short_kernel_is_known_by_its_own_time(measure):
    metrics = measure(cuda_job()).metrics
    assert metrics.time().name == "time.kernel_us"
    assert 0 < metrics.get("time.kernel_us") <= metrics.get("time.p50_us")


def test_the_steady_state_is_measured_on_request(measure):
    metrics = measure(cuda_job(), timing={"sustain_s": 0.8}).metrics
    watts = metrics.get("sustained.joules") / metrics.get("sustained.time_us") * 1e6
    assert 5 < watts < 1500 and metrics.get("sustained.clock_mhz") > 100


def test_a_side_stream_must_be_joined(measure):
    with pytest.raises(WrongResult, match="side stream begins before timing starts"):
        measure(function_job("escaping"))
    with pytest.raises(WrongResult, match="200 of 200 elements"):
        measure(function_job("escaping", graph=True))
    assert measure(function_job("forking")).samples_us


@pytest.mark.parametrize("variant", ["library", "library_fp16", "naive"])
def test_gemm_at_a_ragged_size(measure, variant):
    try:
        profile = measure(builtin_job("gemm", variant, {"m": 19, "n": 37, "k": 23}))
    except Skipped as reason:
        pytest.skip(str(reason))
    assert 0 < profile.metrics.get("check.tolerance_used_pct") <= 100

"""What must hold on any GPU. Each test runs on the stand-in, and on a real one where there is one."""

import pytest
from support import fake_gpu
from support.jobs import ARGS, COPY, builtin_job, cuda_job

from ado.measure.cuda.presence import has_nvidia_device
from ado.system.errors import Skipped, VariantError, WrongResult

real = pytest.param(
    "real", marks=[pytest.mark.gpu, pytest.mark.skipif(not has_nvidia_device(), reason="needs an NVIDIA GPU")]
)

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

def waiting(x, y, n):
    in_place(x, y, n)
    return y.get()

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


@pytest.fixture(params=["stand-in", real])
def measure(request, monkeypatch, cuda_runner):
    if request.param == "stand-in":
        fake_gpu.install(monkeypatch)
    return lambda job, **settings: cuda_runner(**settings).measure(job).profile


def function_job(name, **more):
    return cuda_job(python=FUNCTIONS, function=name, **more)


def test_a_kernel_is_checked_and_timed_in_several_processes(measure):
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
        (("if (i < n)", "static int calls; if (i == 0 && ++calls > 2) return; if (i < n)"), "after timing"),
    ],
)
def test_a_wrong_kernel_is_caught(measure, change, message):
    with pytest.raises(WrongResult, match=message):
        measure(cuda_job(COPY.replace(*change)))


def test_an_illegal_access_costs_one_run(measure):
    with pytest.raises(VariantError, match="runner=emulator to get the source line"):
        measure(cuda_job(COPY.replace("y[i]", "y[i + (1ll << 36)]")))
    assert measure(cuda_job()).samples_us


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


def test_a_function_cannot_win_by_remembering_its_answer(measure):
    with pytest.raises(WrongResult, match="after timing"):
        measure(function_job("remembering"))


def test_a_side_stream_must_be_joined(measure):
    with pytest.raises(WrongResult, match="writes y on a side stream"):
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

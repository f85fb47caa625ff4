import ctypes

import pytest
from support.jobs import COPY, cuda_job

from ado.config.devices import load_device
from ado.measure.launches.prepare import compiler_notes, prepare
from ado.system.errors import InputError, Skipped, VariantError

pytest.importorskip("cuda.bindings", reason="NVRTC is installed only on Linux")


def prepared(job, device="a100"):
    return prepare(job, load_device(device))


def with_parameters(parameters):
    header = "#include <cuda_fp16.h>\n" if "half" in parameters else ""
    return f'{header}extern "C" __global__ void k({parameters}) {{}}'


def test_a_launch_gets_its_bytes_and_static_metrics():
    (step,) = prepared(cuda_job(launches=[{"shared_bytes": 100_000}]))
    assert step.arguments({"x": 1, "y": 2}) == [b"\1" + bytes(7), b"\2" + bytes(7), b"\xc8\0\0\0"]
    metrics = step.profile().metrics
    assert (metrics.get("launch.blocks"), metrics.get("launch.spill_bytes")) == (4, 0)
    assert metrics.get("occupancy.theoretical_pct") == 100 * 2 / 64
    assert compiler_notes([step])[0].startswith("Compiled for sm_80 by NVRTC")


def test_a_struct_is_laid_out_as_c_does():
    class Mixed(ctypes.Structure):
        _fields_ = [
            ("a", ctypes.c_int8),
            ("p", ctypes.c_uint64),
            ("b", ctypes.c_int16),
            ("f", ctypes.c_float),
        ]

    fields = {
        "a": {"dtype": "int8", "value": -2},
        "p": {"pointer": "y"},
        "b": {"dtype": "int16", "value": "n"},
        "f": {"dtype": "float32", "value": 1.5},
    }
    for attribute, padding in (("", 0), ("alignas(16)", 8)):
        code = f"struct {attribute} S {{ char a; float* p; short b; float f; }}; __global__ void k(S s) {{}}"
        (step,) = prepared(cuda_job(code, args={"s": {"fields": fields}}, launches=[{"args": ["s"]}]))
        assert step.arguments({"y": 77}) == [bytes(Mixed(-2, 77, 200, 1.5)) + bytes(padding)]
        assert step.buffers == ["y"]
    del fields["a"]
    with pytest.raises(InputError, match=r"S \(32 bytes\), but s is a struct of 16 bytes"):
        prepared(cuda_job(code, args={"s": {"fields": fields}}, launches=[{"args": ["s"]}]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("float* x, float* y", "takes 2 arguments, and the config passes 3"),
        ("float* x, int n, float* y", r"parameter 2 is int \(int32\), but y is a buffer"),
        ("float* x, unsigned long y, int n", "parameter 2 is unsigned long"),
        ("float* x, float* y, float n", r"parameter 3 is float \(float32\), but n is a scalar of int32"),
        ("float* x, float* y, size_t n", r"unsigned long \(uint64\), but n is a scalar of int32"),
        ("float* x, float* y, int* n", r"parameter 3 is int\*, but n is a scalar"),
        ("const double* x, float* y, int n", r"double const\*, but x is a buffer of float32"),
        ("half2* x, float* y, int n", r"__half2\*, but x is a buffer of float32"),
        ("int* x, float* y, int n", r"int\*, but x is a buffer of float32"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        prepared(cuda_job(with_parameters(parameters)))


@pytest.mark.parametrize(
    ("pointee", "dtype"),
    [
        ("void", "float32"),
        ("const float4", "float32"),
        ("uint4", "float16"),
        ("unsigned short", "bfloat16"),
        ("char", "float64"),
        ("unsigned", "int32"),
        ("uchar4", "uint8"),
    ],
)
def test_the_usual_reinterpretations_are_allowed(pointee, dtype):
    code = with_parameters(f"{pointee}* __restrict__ x, float* y, unsigned n")
    (step,) = prepared(cuda_job(code, args={"x": {"dtype": dtype, "shape": ["n"]}}))
    assert step.buffers == ["x", "y"]


def test_the_arguments_choose_among_overloads():
    others = "__global__ void k(void*, void*, int) {} __global__ void k(double*, double*, int) {}"
    (step,) = prepared(cuda_job(others + COPY))
    assert step.kernel.signature == "k(float const*, float*, int)"
    with pytest.raises(InputError, match="ambiguous"):
        prepared(cuda_job(others + "__global__ void k(char*, char*, int) {}"))


@pytest.mark.parametrize(
    ("attribute", "launch", "message"),
    [
        ("", {"block": [64, 32]}, "2,048 threads is over the limit of 1,024"),
        ("", {"grid": [1, 65536]}, "grid.y is 65,536"),
        ("", {"block": [1, 1, 128]}, "block.z is 128"),
        ("", {"shared_bytes": 232449}, "sm_90 allows 232,448"),
        ("", {"cluster": [3]}, "no multiple of the cluster"),
        ("__launch_bounds__(32)", {}, "over its __launch_bounds__ of 32"),
        ("__cluster_dims__(2)", {"cluster": [4]}, r"__cluster_dims__ are \[2, 1, 1\]"),
    ],
)
def test_a_launch_past_a_limit_fails_with_the_reason(attribute, launch, message):
    with pytest.raises(VariantError, match=message):
        prepared(cuda_job(COPY.replace("void", f"void {attribute}"), launches=[launch]), "h100")


def test_min_arch_skips_and_unlocks():
    code = 'extern "C" __global__ void k(float*, float*, int) { asm volatile("wgmma.fence.sync.aligned;"); }'
    job = cuda_job(code, variant={"min_arch": "sm_90a"})
    assert prepared(job, "h100")[0].program.arch == "sm_90a"
    with pytest.raises(Skipped, match="needs sm_90a, and a100 is sm_80"):
        prepared(job)
    with pytest.raises(Skipped, match="needs sm_80 or later, and t4 is sm_75"):
        prepared(cuda_job(variant={"min_arch": "sm_80"}), "t4")
    with pytest.raises(Skipped, match="clusters need sm_90"):
        prepared(cuda_job(launches=[{"cluster": [2]}]))


def test_a_cluster_is_compiled_into_the_kernel():
    (step,) = prepared(cuda_job(launches=[{"cluster": [2]}]), "h100")
    assert step.kernel.required_cluster == (2, 1, 1)
    with pytest.raises(InputError, match="the same `cluster`"):
        prepared(cuda_job(launches=[{"cluster": [2]}, {}]), "h100")


def test_only_a_kernel_that_synchronises_the_grid_is_cooperative():
    code = """#include <cooperative_groups.h>
    __global__ void k(float* x, float* y, int) { *y = 1; cooperative_groups::this_grid().sync(); *x = 1; }
    __global__ void ranks(float*, float* y, int) { y[cooperative_groups::this_grid().thread_rank()] = 1; }"""
    steps = prepared(cuda_job(code, launches=[{}, {"entry": "ranks", "grid": [10_000]}]))
    assert [step.kernel.cooperative for step in steps] == [True, False]
    with pytest.raises(VariantError, match="10,000 blocks must all be resident, and 3,456 fit"):
        prepared(cuda_job(code, launches=[{"grid": [10_000]}, {"entry": "ranks"}]))

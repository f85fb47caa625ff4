import pytest
from support.jobs import lasting_source

from ado.toolchain.build import build
from ado.toolchain.nvrtc import shim_headers
from ado.toolchain.program import BuildRequest

pytest.importorskip("cuda.bindings", reason="NVRTC is installed only on Linux")

USES = {
    "algorithm": "std::max(*x, 1.0f)",
    "array": "std::array<float, 2>{1, 2}[1]",
    "cassert": "(assert(x), 1)",
    "cfloat": "FLT_EPSILON; static_assert(FLT_MAX == 3.40282347e38f && DBL_MIN == 2.2250738585072014e-308)",
    "climits": "INT_MAX",
    "cmath": "std::exp(*x) * M_PI + NAN; constexpr float low = -INFINITY; static_assert(low < -3.4e38f)",
    "cstddef": "sizeof(std::ptrdiff_t)",
    "cstdint": "UINT8_MAX + std::uint8_t(1); static_assert(sizeof(int64_t) == 8)",
    "cstdio": 'std::printf("%f", *x)',
    "cstdlib": "std::abs(-1) + uint(1)",
    "cstring": "(std::memcpy(x, x + 1, 4), 1)",
    "limits": "std::numeric_limits<float>::lowest()",
    "tuple": "std::get<0>(std::make_tuple(1.0f))",
    "type_traits": "std::is_same_v<int, float>",
    "utility": "std::pair<float, int>{1, 2}.first + std::move(*x)",
    "cuda_runtime.h": "HUGE_VALF + make_float2(1, 2).x",
    "cublas_v2.h": "__half2float(half(1.0f)) + int(__int128(1) << 70 >> 69)",
}


def compiler_of(text):
    return build(BuildRequest(lasting_source(text), "sm_80", ("k",))).compiler


@pytest.mark.parametrize("header", USES)
def test_each_standard_header_works_alone_without_nvcc(header):
    text = f"#include <{header}>\n__global__ void k(float* x) {{ *x = {USES[header]}; }}"
    assert compiler_of(text).startswith("NVRTC")


def test_standard_headers_work_together_and_with_nvidias():
    headers = [*shim_headers(), "cuda.h", "cuda_fp16.h", "cooperative_groups.h", "cuda/std/cmath"]
    text = "".join(f"#include <{name}>\n" for name in headers)
    text += "inline int cdiv(int a, int b) { return (a + b - 1) / b; }\n__global__ void k(float* x) {\n"
    text += "".join(f"*x = {use};\n" for use in USES.values()) + "*x = cdiv(3, 2); }"
    assert compiler_of(text).startswith("NVRTC")

import pytest
from support.jobs import cuda_job

from ado.config.devices import load_device
from ado.emulator import TensorMap
from ado.measure.launches.prepare import prepare
from ado.system.errors import InputError, Skipped, VariantError

pytest.importorskip("cuda.bindings", reason="NVRTC is installed only on Linux")

CODE = """#include <cuda.h>
__global__ void k(const __grid_constant__ CUtensorMap map, float* y) {}"""


def mapped(device="h100", x=None, change=None, passed=("x_map", "y"), **keys):
    args = {
        "x_map": {"tensor_map": "x", "box": [8, "n // 25"], **keys},
        "x": {"dtype": "float32", "shape": [48, "n"], **(x or {})},
    }
    job = cuda_job(CODE, args=args, launches=[{"args": list(passed)}], variant={"args": change or {}})
    (step,) = prepare(job, load_device(device))
    assert step.buffers == ["x", "y"]
    return step.arguments({"x": 4096, "y": 0})[0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ("f32", (200, 48), (800,), (8, 8))),
        ({"swizzle": "2 * 32", "fill": "nan"}, ("f32", (200, 48), (800,), (8, 8), 64, True)),
        ({"shape": ["48 * n"], "box": [256]}, ("f32", (9600,), (), (256,))),
        ({"dtype": "int8", "shape": [48, "4 * n"], "box": [1, 16]}, ("u8", (800, 48), (800,), (16, 1))),
        (
            {"shape": [2, 3, 8, 5, 40], "box": [1, 1, 2, 3, 4]},
            ("f32", (40, 5, 8, 3, 2), (160, 800, 6400, 19200), (4, 3, 2, 1, 1)),
        ),
        ({"change": {"x": {"dtype": "bfloat16", "axes": [1, 0]}}}, ("bf16", (48, 200), (96,), (8, 8))),
        ({"change": {"x_map": {"box": [2, 4]}}}, ("f32", (200, 48), (800,), (4, 2))),
        (
            {"change": {"own": {"tensor_map": "x", "box": [3, 4]}}, "passed": ["own", "y"]},
            ("f32", (200, 48), (800,), (4, 3)),
        ),
    ],
)
def test_a_map_describes_the_buffer_as_the_variant_has_it(keys, expected):
    assert mapped(**keys) == TensorMap(4096, *expected).encode()


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"shape": [2, 2, 2, 2, 3, 200], "box": [1, 1, 1, 1, 1, 4]}, "rank must be 1 to 5, not 6"),
        ({"x": {"shape": [2**32 + 4]}, "box": [4]}, r"at most 2\^32"),
        (
            {"x": {"shape": [48, 201]}},
            "multiple of 16 bytes, and a row of 201 float32 has 804",
        ),
        ({"x": {"shape": [1, 2**19, 2**19]}, "box": [1, 1, 4]}, r"under 2\^40"),
        ({"box": [257, 4]}, "1 to 256 elements"),
        ({"box": [0, 4]}, "1 to 256 elements"),
        ({"box": [4, 6]}, "inner side must be a multiple of 16 bytes, and 6 float32 are 24"),
        ({"swizzle": 16}, "32, 64 or 128 bytes, not 16"),
        ({"box": [4, 64], "swizzle": 128}, "span of 128 bytes, and 64 float32 are 256"),
        ({"x": {"dtype": "int32"}, "fill": "nan"}, "needs floats"),
    ],
)
def test_a_map_that_breaks_a_rule_of_the_driver_is_refused_by_it(keys, rule):
    with pytest.raises(VariantError, match=f"cannot make the tensor map x_map: .*{rule}"):
        mapped(**keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tensor_map": "z"}, "args.x_map: unknown buffer 'z'"),
        ({"box": None}, "needs a `box`"),
        ({"box": [8]}, r"a side for each axis of \[48, 200\]"),
        ({"shape": [48, 100]}, "views 19,200 bytes, and x has 38,400"),
        ({"output": True}, "cannot have `output`"),
        ({"x": {"swizzle": 32}}, "only a tensor map has `swizzle`"),
        ({"passed": ["y", "x_map"]}, r"CUtensorMap_st \(128 bytes\), but y is a buffer"),
        ({"passed": ["x_map", "x_map"]}, r"float\*, but x_map is a tensor map"),
    ],
)
def test_a_map_that_makes_no_sense_is_bad_input(keys, message):
    with pytest.raises(InputError, match=message):
        mapped(**keys)


def test_an_older_gpu_skips_a_map():
    with pytest.raises(Skipped, match="tensor maps need sm_90, and a100 is sm_80"):
        mapped("a100")

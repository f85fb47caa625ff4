import shlex
from pathlib import Path

import pytest
import yaml
from support.cli import ado

MATMUL = """
#define TILE 8
typedef float real;
extern "C" __global__ void matmul(const real* a, const real* b, real* c, int m, int n, int k);
/* __global__ void old(float* a) { a[0] = 1; } */
extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul(const real* __restrict__ a, const real *b, real *c, int m, int n, int k) {
  const int row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
  if (row >= m || col >= n) return;
  real sum = 0;
  for (int i = 0; i < k; ++i) sum += a[(size_t)row * k + i] * b[col + n * i];
  c[row * n + col] = sum;
}
"""
MIXED = """
#ifndef STEP
#define STEP 3
#endif
struct Span { const float* data; int count; float scale; };
namespace ops {
template <typename T, int UNROLL>
__global__ void axpy(T* in, T* out, T lambda, unsigned n) {
  const unsigned i = threadIdx.x + blockDim.x * blockIdx.x;
  if (i < n) out[i] += lambda * in[i] * UNROLL * STEP;
}
}
__global__ void total(const float4* x, float* sum, size_t n) {
  extern __shared__ float part[];
  const size_t i = blockIdx.x * BLOCK + threadIdx.x;
  part[threadIdx.x] = i < n ? x[i].w : 0;
  atomicAdd(sum, part[threadIdx.x]);
}
__global__ void spanned(Span span, float out[]) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < span.count) out[i] = span.data[i] * span.scale;
}
__global__ void jagged(float** rows) { rows[0][0] = 1; }
"""


def draft(code, encoding="utf-8"):
    Path("my code.cu").write_bytes(code.encode(encoding))
    return ado("new", "mine", "--from", "my code.cu", "--json")


def config(name="mine"):
    return yaml.safe_load(Path(f"mine/kernel/{name}.yaml").read_text())


def run(command, *more):
    outcome = ado(*shlex.split(command)[1:], *more, "--json")
    assert [run["status"] for run in outcome.runs] == ["ok"] * len(outcome.runs), outcome.err
    return outcome.runs


def test_the_printed_command_runs_the_new_kernel():
    command = ado("new", "my-softmax", "--config-dir", "my kernels").out.splitlines()[-1]
    (result,) = run(command, "runner=emulator", "size.n=1000")
    assert (result["kernel"], result["metrics"]["global.store.sectors"]) == ("my-softmax", 125)


def test_nothing_is_written_if_any_file_exists():
    Path("mine").mkdir()
    Path("mine/mine.cu").write_text("precious")
    assert "mine/mine.cu exists already" in ado("new", "mine").refusal
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [("mine.cu", "precious")]


def test_a_file_in_the_folders_place_is_named():
    Path("mine").write_text("a program")
    assert "cannot write mine/" in ado("new", "mine").refusal


@pytest.mark.parametrize("name", ["../up", "a b", "1e3", "null", "a,b", ""])
def test_a_name_that_hydra_would_misread_is_refused(name):
    assert "cannot name a kernel" in ado("new", name).refusal
    assert not list(Path().iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_shapes_and_grid_follow_the_indexing(encoding):
    assert draft(MATMUL.replace("\n", "\r\n"), encoding).status == 0
    drafted = config()
    assert {name: drafted["args"][name] for name in "abc"} == {
        "a": {"dtype": "float32", "shape": ["m", "k"]},
        "b": {"dtype": "float32", "shape": ["k", "n"]},
        "c": {"dtype": "float32", "shape": ["m", "n"], "output": True},
    }
    assert list(drafted["variants"]) == ["matmul"]
    (launch,) = drafted["variants"]["matmul"]["cuda"]
    assert (launch["grid"], launch["block"]) == (["cdiv(n, 8)", "cdiv(m, 8)"], [8, 8])


def test_a_draft_runs_at_unequal_sizes():
    (command,) = draft(MATMUL).json["commands"]
    (result,) = run(command, "runner=emulator", "size.m=9", "size.n=21", "size.k=5")
    assert result["metrics"]["flops.fp32"] == 2 * 9 * 21 * 5


def test_each_signature_gets_a_config_that_runs():
    outcome = draft(MIXED)
    assert outcome.json["kernels"] == ["mine", "mine_total", "mine_spanned"]
    assert "cannot draft jagged: rows is a pointer to pointers" in outcome.err
    assert config()["params"] == {"STEP": 3, "BLOCK": 256}
    assert config()["args"]["in_"] == {"dtype": "float32", "shape": ["n"]}
    assert config()["args"]["out"]["inout"]
    assert [config("mine_total")["args"][name]["shape"] for name in ("x", "sum")] == [["n", 4], [1]]
    for command in outcome.json["commands"]:
        run(command, "runner=emulator", "size.n=300")


def test_a_loop_that_the_threads_share_gives_the_blocks_height():
    draft("""
    #define PASS 4
    __global__ void k(const float* x, float* y, int width, int height, int flag) {
      const size_t col = size_t(blockIdx.x) * 32 + threadIdx.x;
      for (int j = threadIdx.y; j < 32; j += PASS) y[(blockIdx.y * 32 + j) * width + col] = x[col] * flag;
    }""")
    (launch,) = config()["variants"]["k"]["cuda"]
    assert (launch["grid"], launch["block"]) == (["cdiv(width, 32)", "cdiv(height, 32)"], [32, 4])
    assert list(config()["size"]) == ["width", "height"]


def test_kernels_of_one_signature_become_variants(example):
    (command,) = ado("new", "mine", "--from", example / "scale.cu", "--json").json["commands"]
    columns, rows = run(command, "-m", "variant=all", "runner=emulator", "size.n=64")
    assert columns["metrics"]["global.load.sectors"] == 8 * rows["metrics"]["global.load.sectors"]


def test_code_that_does_not_compile_is_drafted_with_a_warning():
    outcome = draft("__global__ void k(float* y) { y[0] = 1 }")
    assert outcome.status == 0
    assert "could not be compiled" in outcome.err


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "defines no __global__ function"),
        ("__global__ void k(float* y", "defines no __global__ function"),
        ("\x7fELF\x02\0\0\0", "not a text file"),
        ("__global__ void k(const float* x) {}", "writes through none of its pointers"),
        ("__global__ void k(Mystery m, float* y) { y[0] = m.x; }", "m has the type Mystery"),
    ],
)
def test_a_source_with_nothing_to_draft_is_refused(code, cause):
    assert cause in draft(code).refusal
    assert not Path("mine").exists()


def test_a_missing_source_is_named():
    assert "absent.cu" in ado("new", "mine", "--from", "absent.cu").refusal


def test_a_tensor_map_is_drafted_with_a_buffer_of_its_own():
    head = "#include <cuda.h>\ntypedef CUtensorMap Map;\n"
    maps = "const __grid_constant__ CUtensorMap in, __grid_constant__ const Map out"
    outcome = draft(f"{head}__global__ void k({maps}, int n) {{}}\n__global__ void far(const Map* map) {{}}")
    assert "cannot draft far: map holds a tensor map" in outcome.err
    args = config()["args"]
    assert args["in_"] == {"tensor_map": "in_data", "box": [32, 32]}
    assert [args[f"{name}_data"].get("output") for name in ("in", "out")] == [None, True]
    run("ado run --config-dir mine kernel=mine runner=emulator device=h100 size.n=32")

"""What the emulator's checks mean for a run."""

from pathlib import Path

import pytest
from support.emulated import emulator
from support.jobs import ARGS, COPY, cuda_job

from ado.config.devices import load_device
from ado.measure.emulated import work
from ado.model.resolve import resize
from ado.system.errors import InputError, VariantError, WrongResult

HEADER = Path(__file__).parents[2] / "support" / "hopper.cuh"
NOISY = """__device__ int noise;
__global__ void k(const float* x, float* y, int n) {
  __shared__ int last;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  last = i;
  __syncthreads();
  noise = last;
  if (i < n) y[i] = 2 * x[i];
}"""


def noisy(*names):
    return emulator().measure(cuda_job(NOISY, variant={"intended_races": names}))


def test_a_race_fails_unless_it_is_declared():
    with pytest.raises(VariantError, match=r"k\.cu:5: shared-memory race"):
        noisy("noise")
    with pytest.raises(VariantError, match=r"k\.cu:7: global-memory race.* of noise.*intended_races"):
        noisy("last")
    assert noisy("last", "noise").profile.metrics.get("check.max_error") == 0
    with pytest.raises(InputError, match="name nosie, but it has no such buffer"):
        noisy("last", "nosie")


def test_warp_synchronous_volatile_code_runs_with_a_warning():
    swapped = "__shared__ volatile float s[64]; s[threadIdx.x ^ 1] = x[i ^ 1]; y[i] = 2 * s[threadIdx.x];"
    (warning,) = (
        emulator().measure(cuda_job(COPY.replace("y[i] = 2 * x[i];", f"{{ {swapped} }}"))).profile.warnings
    )
    assert "k.cu:3" in warning and "__syncwarp" in warning


ROWS = """__global__ void k(const float* x, float* y, long long n) {
  const INDEX row = blockIdx.x, width = n / gridDim.x;
  for (INDEX column = threadIdx.x; column < width; column += 64) {
    const INDEX i = row * width + column;
    y[i] = 2 * x[i] + 0 * x[(threadIdx.x + 1) * 2654435761u >> 27];
  }
}"""


def rows(index):
    args = ARGS | {"n": {"dtype": "int64", "value": "n"}}
    kernel = {"constraints": ["n % 1024 == 0"]}
    job = cuda_job(
        ROWS.replace("INDEX", index), args=args, launches=({"grid": ["n // 1024"]},), kernel=kernel
    )
    return emulator(2e6).measure(resize(job, {"n": 2**32 + 2**20}))


@pytest.mark.parametrize("index", ["unsigned", "int"])
def test_an_index_that_wraps_only_at_the_real_size_is_named(index):
    with pytest.raises(
        VariantError,
        match=r"k\.cu:[345]: a 32-bit index wraps .* should be [2-4],\d+",
    ):
        rows(index)


def test_wide_indices_pass_and_so_does_a_hash_that_wraps_at_every_size():
    assert rows("size_t").profile.details["check_size"]["n"] < 2**20


STAGED = """#include "HEADER"
__global__ void k(MAP x, float* y, int n) {
  __shared__ __align__(128) float tiles[STAGES][64];
  __shared__ u64 full[STAGES];
  for (int s = 0; s < STAGES && t == 0; ++s) INIT(at(full + s), 1);
  CLUSTER_SYNC;
  for (int i = 1 - STAGES; i < 16; ++i) {
    const int next = i + STAGES - 1, s = next % STAGES;
    if (t == 0 && next < 16) {
      EXPECT(at(full + s), 256);
      RUN("cp.async.bulk.tensor.1d.shared::cluster.global" COUNTED " [%0], [%1, {%2}], [%3];",
          "r"(at(tiles[s])), "l"(&x), "r"(blockIdx.x * 1024 + next * 64), "r"(at(full + s)));
    }
    if (i < 0) continue;
    WAIT(at(full + i % STAGES), i / STAGES % 2);
    y[blockIdx.x * 1024 + i * 64 + t] = 2 * tiles[i % STAGES][t];
    __syncthreads();
  }
}"""

H100 = load_device("h100")


def staged(stages, n, limit=2e9):
    code = STAGED.replace("HEADER", str(HEADER)).replace("STAGES", str(stages))
    launch = {"grid": ["n // 1024"], "cluster": [2], "args": ["x_map", "y", "n"]}
    args, kernel = (
        {"x_map": {"tensor_map": "x", "box": [64]}},
        {"constraints": ["n % 2048 == 0"], "size": {"n": n}},
    )
    job = cuda_job(code, args=args, launches=(launch,), kernel=kernel)
    return emulator(limit, device="h100").measure(job).profile.metrics


def test_a_deeper_pipeline_is_modelled_as_faster():
    shallow, deep = staged(1, 4096), staged(4, 4096)
    assert shallow.get("tma.load_bytes") == deep.get("tma.load_bytes") == 4 * 4096
    empty_us = H100.gpu.launch_us + H100.rates.timer_us
    assert 2 < (shallow.get("model.time_us") - empty_us) / (deep.get("model.time_us") - empty_us) <= 4


def test_a_launch_with_clusters_is_sampled_by_whole_clusters():
    metrics = staged(2, 2**20, limit=4e6)
    assert metrics.get("sample.blocks_pct") < 10
    assert metrics.get("tma.load_bytes") == 4 * 2**20
    assert metrics.get("model.dram.read_bytes") == pytest.approx(4 * 2**20, rel=0.01)


def test_a_bound_that_wraps_is_named_and_a_hash_with_a_large_factor_is_not():
    def measure(bound):
        code = f"""__global__ void k(const float* x, float* y, long long n) {{
          const size_t i = blockIdx.x * size_t(1024) + threadIdx.x;
          if (blockIdx.x < {bound}) y[i] = 2 * x[i] + 0 * x[(blockIdx.x * 1664525u + 1013904223u) % 1000];
        }}"""
        launch, args = (
            {"grid": ["n // 1024"], "block": [1024]},
            ARGS | {"n": {"dtype": "int64", "value": "n"}},
        )
        job = cuda_job(code, args=args, launches=(launch,), kernel={"constraints": ["n % 1024 == 0"]})
        return emulator(2e6).measure(resize(job, {"n": 2**32 + 2**20}))

    assert measure("gridDim.x").profile.details["check_size"]
    with pytest.raises(VariantError, match=r"k\.cu:3: a 32-bit index wraps"):
        measure("gridDim.x * blockDim.x")


CHAIN = """__device__ volatile int done[8];
__global__ void k(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  TEST (blockIdx.x && !done[blockIdx.x - 1]) __nanosleep(20);
  if (i < n) y[i] = 2 * x[i] + (blockIdx.x ? 0 * y[i - 64] : 0);
  __threadfence();
  __syncthreads();
  done[blockIdx.x] = 1;
}"""


def test_a_flag_that_is_read_but_not_waited_for_is_a_race():
    assert emulator().measure(cuda_job(CHAIN.replace("TEST", "while"))).profile
    with pytest.raises(VariantError, match=r"k\.cu:5: global-memory race"):
        emulator().measure(cuda_job(CHAIN.replace("TEST", "if")))


@pytest.mark.parametrize("small_bytes", [0, 1 << 30], ids=["in turn", "at once"])
def test_the_draw_of_another_scale_is_checked_after_the_first(monkeypatch, small_bytes):
    monkeypatch.setattr(work, "_SMALL_BYTES", small_bytes)

    def measure(statement):
        runner = emulator()
        scaled = "float s = 0; for (int j = 0; j < n; ++j) s += x[j] * x[j]; bool scaled = s < 0.7f * n;"
        code = COPY.replace("y[i] = 2 * x[i];", f"{{ {scaled} {statement} }}")
        job = cuda_job(code, kernel={"size": {"n": 1024}})
        return work.emulate(runner.fit(job), runner.device, runner.settings, check=True)

    assert measure("y[i] = 2 * x[i];").profile.metrics.get("check.calls") == 2
    with pytest.raises(WrongResult, match="vary by row"):
        measure("y[i] = (2 + scaled) * x[i];")
    with pytest.raises(VariantError, match=r"k\.cu:3.*bounds"):
        measure("y[i + scaled] = 2 * x[i];")
    with pytest.raises(WrongResult, match=r"^(?!.*vary by row)"):
        measure("y[i + scaled] = 3 * x[i];")

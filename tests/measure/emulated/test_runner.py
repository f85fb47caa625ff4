import pytest
from support.emulated import emulator
from support.jobs import COPY, cuda_job

from ado.model.resolve import resize
from ado.model.vocabulary import metric
from ado.system.errors import InputError, Skipped, VariantError, WrongResult


def test_counts_are_exact_by_line_and_estimates_are_labelled():
    profile = emulator().measure(resize(cuda_job(), {"n": 6400})).profile
    values, (launch,) = profile.metrics.values, profile.launches
    assert (values["global.load.requests"], values["global.store.sectors"], values["flops.fp32"]) == (
        200,
        800,
        6400,
    )
    assert (values["model.dram.bytes"], values["model.l2.bytes"]) == (25_600, 51_200)
    assert (launch.reads, launch.writes) == (["x"], ["y"])
    assert [line.line for line in launch.lines if line.metrics.get("global.load.sectors") == 800] == [3]
    assert profile.metrics.time().name == "model.time_us"
    for name, _, origin in [*profile.metrics.readings(), *launch.metrics.readings()]:
        assert metric(name) == name
        assert origin != "measured"
        assert name.startswith("model.") == (origin == "modelled")


def test_a_sequence_sums_its_launches_and_the_second_finds_the_data_in_l2():
    profile = emulator().measure(cuda_job(launches=({}, {}))).profile
    first, second = (launch.metrics for launch in profile.launches)
    assert (first.get("model.dram.bytes"), second.get("model.dram.bytes")) == (800, 0)
    assert profile.metrics.get("global.load.sectors") == 50
    assert profile.metrics.get("model.time_us") == first.get("model.time_us") + second.get("model.time_us")


def test_hot_caches_spare_dram_and_an_inout_buffer_is_still_right():
    args = {
        "x": {"dtype": "float32", "shape": ["n"], "inout": True},
        "y": {"dtype": "float32", "shape": [1], "scratch": True},
    }
    metrics = (
        emulator(cache="hot")
        .measure(cuda_job(COPY.replace("const float*", "float*").replace("y[i]", "x[i]"), args=args))
        .profile.metrics
    )
    assert (metrics.get("model.dram.bytes"), metrics.get("global.load.sectors")) == (0, 25)


def test_losing_coalescing_never_shortens_the_modelled_time():
    permuted = COPY.replace("threadIdx.x;", "threadIdx.x % 32 * 2 + threadIdx.x / 32;")
    plain, strided = (emulator().measure(cuda_job(code)).profile.metrics for code in (COPY, permuted))
    assert strided.get("global.load.sectors") == 2 * plain.get("global.load.sectors")
    assert strided.get("model.time_us") >= plain.get("model.time_us")


def test_a_wrong_result_is_wrong_unless_only_counts_are_asked_for():
    job = cuda_job(COPY.replace("2 *", "3 *"))
    with pytest.raises(WrongResult, match="200 of 200 elements of y"):
        emulator().measure(job)
    assert emulator().count(job).profile.metrics.get("global.load.sectors") == 25


def test_a_fault_names_its_line_block_and_thread():
    with pytest.raises(VariantError, match=r"k\.cu:3: .*block \(3, 0, 0\), thread \(8, 0, 0\)") as caught:
        emulator().measure(cuda_job(COPY.replace("i < n", "i <= n")))
    assert caught.value.status == "failed"


def test_an_endless_loop_fails():
    with pytest.raises(VariantError, match=r"k\.cu:3: .*raise runner\.max_instructions") as caught:
        emulator().measure(
            cuda_job(COPY.replace("if (i < n)", "while (((volatile float*)x)[0] != 7); if (i < n)"))
        )
    assert caught.value.status == "failed"


def test_what_only_a_gpu_can_run_is_skipped_with_the_reason():
    with pytest.raises(Skipped, match="Python function, which only a GPU can run"):
        emulator().measure(cuda_job(function="reference"))
    with pytest.raises(Skipped, match=r"k\.cu:3.*tex|tex.*k\.cu:3"):
        emulator().measure(cuda_job(COPY.replace("x[i]", "tex1Dfetch<float>((cudaTextureObject_t)x, i)")))


def test_a_size_beyond_the_devices_memory_is_refused_before_anything_runs():
    with pytest.raises(InputError, match="memory on t4"):
        emulator(device="t4", memory_bytes=1000).admit(cuda_job())


def test_spills_cost_modelled_time():
    code = """__global__ void k(const float* x, float* y, int n) {
      float v[64], s = 0;
      for (int j = 0; j < 64; ++j) v[j] = x[j + threadIdx.x];
      for (int r = 0; r < n; ++r) for (int j = 0; j < 64; ++j) v[j] = v[j] * v[(j + 7) % 64] + 1;
      for (int j = 0; j < 64; ++j) s += v[j];
      y[threadIdx.x] = s;
    }"""
    roomy, tight = (
        emulator().count(cuda_job(code, flags=flags)).profile.metrics for flags in ([], ["--maxrregcount=32"])
    )
    assert (roomy.get("local.load.requests"), roomy.get("launch.spill_bytes")) == (0, 0)
    assert tight.get("model.local.load.requests") > 0
    assert tight.get("model.time_us") > 1.3 * roomy.get("model.time_us")

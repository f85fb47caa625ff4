"""Every CUDA step is right at awkward sizes, and moves the counter that its hypothesis names."""

from functools import cache

import pytest
from support.jobs import builtin_job, builtin_spec
from support.ladders import AWKWARD

from ado.config.devices import load_device
from ado.measure.emulated.work import emulate
from ado.model.settings import Settings

STEPS = [
    (kernel, name)
    for kernel in AWKWARD
    for name, variant in builtin_spec(kernel).variants.items()
    if variant.cuda and variant.cuda.launches
]
COUNTED_AT = {
    "gemm": {"m": 64, "n": 64, "k": 128},
    "avg_matvec": {"n": 64, "l": 64, "m": 32},
    "cosine": {"n": 256, "d": 768},
    "resample": {"batch": 2, "steps": 50, "targets": 256, "features": 128},
    "transpose": {"n": 128},
    "reduce": {"n": 1 << 15},
    "elementwise": {"n": 1 << 13},
}
# A step, the step before it, a counter, and the most that the counter may keep of its earlier value.
CLAIMS = [
    ("gemm", "coalesced", "naive", "global.load.sectors", 0.25),
    ("gemm", "fused", "coalesced", "global.store.requests", 1 / 3),
    ("gemm", "coarsened", "fused", "global.load.requests", 1 / 50),
    ("gemm", "tensor_core", "coarsened", "flops.fp32", 1 / 50),
    ("gemm", "pipelined", "tensor_core", "shared.requests", 0.9),
    ("avg_matvec", "coalesced", "block_per_set", "global.load.sectors", 1 / 7),
    ("avg_matvec", "shuffle", "coalesced", "shared.requests", 0.25),
    ("avg_matvec", "split", "shuffle", "global.load.sectors", 0.4),
    ("cosine", "coalesced", "naive", "global.load.sectors", 0.2),
    ("cosine", "fused", "coalesced", "global.load.sectors", 0.67),
    ("cosine", "coarsened", "fused", "global.load.requests", 1 / 6),
    ("resample", "shared_times", "naive", "global.load.requests", 1 / 3),
    ("resample", "vectorized", "shared_times", "global.load.requests", 1 / 8),
    ("transpose", "coalesced", "naive", "global.store.sectors", 1 / 8),
    ("transpose", "padded", "coalesced", "shared.wavefronts", 2 / 33),
    ("reduce", "tree", "naive", "atomics.global.requests", 1 / 8),
    ("reduce", "sequential", "tree", "shared.requests", 1 / 3),
    ("reduce", "shuffle", "sequential", "shared.requests", 1 / 4),
    ("reduce", "coarsened", "shuffle", "instructions.warp", 1 / 8),
    ("elementwise", "soa", "naive", "global.load.sectors", 1 / 4),
    ("elementwise", "branchless", "soa", "instructions.warp", 0.9),
    ("elementwise", "fused", "branchless", "global.load.requests", 4 / 6),
]


@cache
def device():
    return load_device("a100")


def emulated(job):
    """Raises unless the result is right, with no race and no access out of bounds."""
    return emulate(job, device(), Settings(runner={"name": "emulator"}), check=True).profile


@cache
def counted(kernel, variant):
    return emulated(builtin_job(kernel, variant, COUNTED_AT[kernel]))


def counter(kernel, variant, name):
    return counted(kernel, variant).metrics.find(name).value


@pytest.mark.parametrize(("kernel", "variant"), STEPS)
def test_a_step_is_right_at_awkward_sizes(kernel, variant):
    for size in AWKWARD[kernel]:
        profile = emulated(builtin_job(kernel, variant, size))
        assert "check_size" not in profile.details
        assert profile.metrics.get("check.max_error") is not None


@pytest.mark.parametrize(("kernel", "step", "before", "name", "share"), CLAIMS)
def test_a_step_moves_the_counter_that_it_claims(kernel, step, before, name, share):
    earlier = counter(kernel, before, name)
    assert earlier > 0
    assert counter(kernel, step, name) <= share * earlier * (1 + 1e-9)


def test_every_step_has_a_claim_under_test():
    below = {
        ("avg_matvec", "block_per_set"), ("gemm", "overcoarsened"), ("resample", "persistent"),
        ("elementwise", "graph"),
    }  # fmt: skip
    assert {claim[:2] for claim in CLAIMS} | below == {step for step in STEPS if step[1] != "naive"}


def test_a_block_per_set_fills_the_grid():
    assert [counter("avg_matvec", name, "launch.blocks") for name in ("naive", "block_per_set")] == [1, 64]


def test_sixteen_by_sixteen_sums_spill_and_lose_occupancy():
    good, bad = (counted("gemm", name).metrics for name in ("coarsened", "overcoarsened"))
    assert good.get("launch.spill_bytes") == 0 < bad.get("launch.spill_bytes")
    assert bad.get("occupancy.theoretical_pct") < good.get("occupancy.theoretical_pct")


def test_persistent_blocks_copy_the_times_less_often():
    size = {"batch": 216, "steps": 256, "targets": 128, "features": 128}
    each, once = (
        emulated(builtin_job("resample", name, size)).metrics for name in ("vectorized", "persistent")
    )
    # A trajectory takes 8 blocks or 3 persistent ones, and a copy of its times is 8 requests.
    assert each.get("global.load.requests") - once.get("global.load.requests") == 216 * (8 - 3) * 8


def test_the_graph_replays_the_unfused_chain():
    chain, graph = (builtin_job("elementwise", name) for name in ("branchless", "graph"))
    assert (chain.graph, graph.graph) == (False, True)
    assert graph.launches == chain.launches


@pytest.mark.parametrize(
    ("kernel", "steps"), [("reduce", ("tree", "sequential")), ("elementwise", ("soa", "branchless"))]
)
def test_the_steps_against_divergence_keep_more_threads_active(kernel, steps):
    before, after = (counter(kernel, name, "warp.active_threads") for name in steps)
    assert after > before + 2


@pytest.mark.parametrize("variant", ["tensor_core", "pipelined"])
def test_the_tensor_steps_do_the_whole_product_on_tensor_cores(variant):
    assert counter("gemm", variant, "flops.tensor_fp16") == 2 * 64 * 64 * 128


@pytest.mark.parametrize(
    ("kernel", "variant"),
    [("gemm", "coarsened"), ("gemm", "pipelined"), ("transpose", "padded"), ("avg_matvec", "split")],
)
def test_the_tiles_are_free_of_bank_conflicts(kernel, variant):
    assert counter(kernel, variant, "shared.wavefronts") <= 1.1 * counter(
        kernel, variant, "shared.wavefronts_ideal"
    )

import time
from functools import partial

import numpy as np
import pytest

from ado.measure.cpu import probes
from ado.measure.cpu.probes import Probe, footprints, roofs_of, spread_pool
from ado.measure.data import aligned_empty

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@pytest.fixture
def values():
    array = aligned_empty((2048,), np.dtype(np.float32))
    array[:] = np.random.default_rng(0).uniform(1, 2, 2048)
    return array


@pytest.mark.parametrize("streams", [1, 8])
def test_the_read_loop_reads_every_float_every_time(values, streams):
    assert probes.read(values, streams, 3) == pytest.approx(3 * values.sum(dtype=np.float64), rel=1e-6)


def test_the_writing_loops_move_what_they_are_credited_with(values):
    before = values.copy()
    probes.update(values, 3)
    np.testing.assert_allclose(values, before + 3, rtol=1e-6)
    probes.triad(values, 2)
    np.testing.assert_allclose(values[:1024], before[:1024] + 3 + 2 * (before[1024:] + 3), rtol=1e-6)
    probes.copy(values, 8, 1)
    np.testing.assert_array_equal(values[1024:], values[:1024])


@pytest.mark.parametrize(
    ("loop", "lanes", "dtype"),
    [(probes.fma_fp32, probes.LANES_FP32, np.float32), (probes.fma_fp64, probes.LANES_FP64, np.float64)],
)
def test_the_fma_loops_do_one_fma_for_each_value_and_repeat(loop, lanes, dtype):
    values = np.linspace(0.9, 0.1, probes.CHAINS * lanes, dtype=dtype)
    expected = values
    for _ in range(5):
        expected = expected * values[0] + values[1]
    assert loop(values, 5) == pytest.approx(expected.sum(), rel=1e-5)


def test_a_probe_is_as_slow_as_its_slowest_thread():
    probe = Probe("dram", "read", 100, [lambda _: None, lambda _: time.sleep(0.05)])
    with spread_pool(2) as pool:
        probe.run(pool)
    assert 0 < probe.best <= 100 / 0.05


def test_a_roof_is_the_best_of_its_patterns():
    probe = partial(Probe, work=1, calls=[])
    rates = [("fp32", 4e11), ("fp64", 2e11), ("dram", 3e10), ("dram", 5e10), ("dram", 4e10)]
    roofs = roofs_of([probe(roof, "any", best=rate) for roof, rate in rates])
    assert (roofs.tflops, roofs.gbps, roofs.origin) == ({"fp32": 0.4, "fp64": 0.2}, {"dram": 50}, "measured")


def test_each_footprint_fits_its_level_and_not_the_one_before():
    chosen = footprints({"l1": 96 * KIB, "l2": 2 * MIB, "l3": 256 * MIB}, 64 * GIB)
    assert chosen["l1"] < 96 * KIB < chosen["l2"] < 2 * MIB < chosen["l3"] < 256 * MIB
    assert chosen["dram"] >= 2 * GIB


def test_dram_is_probed_with_no_known_cache_and_little_memory():
    assert footprints({}, 400 * MIB) == {"dram": 100 * MIB}

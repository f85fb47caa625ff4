"""Each bug of a Hopper kernel is named, with its line; and without it, the same kernel passes."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.emulation import launch

from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest

SOURCE = Path(__file__).with_name("hopper_bugs.cu")
LINES = SOURCE.read_text().splitlines()
SHAPES = {
    "pipeline": (1, 288),
    "staged": (1, 128),
    "relay": (2, 128),
    "pair": (2, 288),
    "registers": (1, 384),
}


def read_bugs():
    bugs, kernel = {}, None
    for index, text in enumerate(LINES):
        if match := re.match(r"CHOOSE\((\w+)\)|__global__ .* (\w+)\(const", text):
            kernel = match[1] or match[2]
        if match := re.match(r" *// @(\w+) (\w+): (.*)", text):
            line = next(n for n in range(index, len(LINES)) if not LINES[n].lstrip().startswith("//"))
            bugs[match[1]] = (kernel, match[2], match[3], line + 1)
    return bugs


BUGS = read_bugs()
WARNINGS = {
    "no_fence_after_cp_async": "missing proxy fence after the cp.async",
    "store_never_waited_for": "exits while this bulk store may still read",
}
UNPLACED = {"parity_never_flips": "pipeline", "no_barrier_for_wgmma": "staged"}  # Either party may be named.


def entry(kernel, bug):
    number = 0
    for letter in reversed(bug):
        number = (number * 33 + ord(letter)) % 2**32
    return f"{kernel}<{number}u>"


@cache
def program():
    pairs = [(kernel, "") for kernel in SHAPES] + [(kernel, bug) for bug, (kernel, *_) in BUGS.items()]
    pairs += [(kernel, bug) for bug, kernel in UNPLACED.items()] + [("staged", bug) for bug in WARNINGS]
    return build(BuildRequest(SOURCE, "sm_90a", entries=tuple(entry(*pair) for pair in pairs)))


def provoke(kernel, bug=""):
    data, out = np.random.default_rng(0).integers(0, 2**32, 4096, np.uint32), np.zeros(1024, np.uint32)
    symbol = program().kernels[entry(kernel, bug)][0].symbol
    return launch(program().ptx, symbol, *SHAPES[kernel], data, out, registers=168), data, out


@pytest.mark.parametrize("bug", BUGS)
def test_bugs_are_named(bug):
    kernel, kind, message, line = BUGS[bug]
    fault = provoke(kernel, bug)[0].fault
    assert fault and (fault.kind, fault.file, fault.line) == (kind, str(SOURCE), line), str(fault)
    assert message in fault.message, str(fault)


@pytest.mark.parametrize("bug", UNPLACED)
def test_a_race_names_the_lines_of_both_parties(bug):
    fault = provoke(UNPLACED[bug], bug)[0].fault
    assert fault and fault.kind == "race", str(fault)
    lines = [LINES[line - 1] for line in (fault.line, *map(int, re.findall(r"\.cu:(\d+)", fault.message)))]
    assert any("MMA(" in line or "wgmma" in line for line in lines), str(fault)
    assert any("LOAD(" in line or "tile[i] =" in line for line in lines), str(fault)


@pytest.mark.parametrize("bug", WARNINGS)
def test_what_well_known_kernels_get_away_with_is_a_warning(bug):
    result = provoke("staged", bug)[0]
    assert result.complete, str(result.fault)
    assert WARNINGS[bug] in result.warnings[0]


def test_a_debug_build_may_move_its_accumulators_through_memory():
    name = entry("pipeline", "")
    debug = build(BuildRequest(SOURCE, "sm_90a", entries=(name,), flags=("-G",)))
    _, data, expected = provoke("pipeline")
    out = np.zeros_like(expected)
    result = launch(debug.ptx, debug.kernels[name][0].symbol, *SHAPES["pipeline"], data, out)
    assert result.complete, str(result.fault)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("kernel", SHAPES)
def test_the_right_kernels_pass(kernel):
    result, _, out = provoke(kernel)
    assert result.complete and not result.warnings, str(result.fault)
    assert out[:128].all()


def test_copies_products_and_stages_are_counted():
    result = provoke("pipeline")[0]
    total = result.total
    assert (total.bulk_load_bytes, total.bulk_phases, result.pipeline_depth) == (6 * 2048, 6, 2)
    assert total.tensor_flops_int8 == 6 * 2 * (2 * 64 * 8 * 32)
    assert total.tile_bytes == 6 * 2 * (64 + 8) * 32
    assert result.footprints["a"].read_bytes == 6 * 2048
    assert total.global_load_requests == 0


def test_a_multicast_reads_once_and_writes_twice():
    result, data, out = provoke("pair")
    total, t, tiles = result.total, np.arange(288), data[:1536].reshape(3, 512)
    assert (total.bulk_load_bytes, total.bulk_shared_bytes) == (3 * 2048, 2 * 3 * 2048)
    sums = (tiles[:, t] + tiles[:, 511 - t]).sum(axis=0, dtype=np.uint32)
    np.testing.assert_array_equal(out[:576].reshape(2, 288), [sums + 1, sums])

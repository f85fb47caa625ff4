"""Each kind of bug is reported, with its line, block and thread."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.emulation import attempt, compile_file, launch

SOURCE = Path(__file__).with_name("bugs.cu")
TEXT = SOURCE.read_text()
BUGS = {
    match[1]: match for match in re.finditer(r"(?ms)^BUG\((\w+)\).*?// (\w+) (\d+) (\d+): ([^\n]*)", TEXT)
}


def provoke(name, **options):
    arrays = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    return launch(compile_file(SOURCE), name, 2, 64, *arrays, shared=128, loop_limit=7_000_000, **options)


@pytest.mark.parametrize("name", BUGS)
def test_bugs_are_found(name):
    _, kind, block, thread, message = BUGS[name].groups()
    result = provoke(name)
    fault = result.fault
    assert fault and not result.complete
    assert (fault.kind, fault.block, fault.thread) == (kind, (int(block), 0, 0), (int(thread), 0, 0)), str(
        fault
    )
    assert message in fault.message
    assert (fault.file, fault.line) == (str(SOURCE), TEXT.count("\n", 0, BUGS[name].end()) + 1), str(fault)


def test_the_fast_mode_still_checks_and_shared_checks_can_be_turned_off():
    assert provoke("no_syncwarp", count=False).fault.kind == "race"
    assert provoke("no_syncwarp", check_races=False).complete
    assert provoke("read_past_the_end", count=False, check_races=False).fault.kind == "out_of_bounds"


def test_a_race_on_a_named_array_can_be_let_through():
    assert provoke("no_syncwarp", unchecked=["s"]).complete
    assert provoke("plus_equals_in_global_memory", unchecked=["b"]).complete
    assert provoke("plus_equals_in_global_memory", unchecked=["a"]).fault.kind == "race"


def test_races_are_still_found_after_the_table_of_events_has_filled():
    code = """__global__ void k(int* a) {
        for (int i = 0; i < (blockIdx.x ? 0 : 2200000); ++i) {
            a[1] += 1;
            __syncwarp();
        }
        if (blockIdx.x) *a += 1;
    }"""
    fault = attempt(code, 3, 1, np.zeros(2, np.int32), count=False).fault
    assert (fault.kind, fault.line, fault.block) == ("race", 6, (2, 0, 0))


def test_a_fault_gives_coordinates_in_three_dimensions():
    code = """__global__ void k() {
        if (blockIdx.z == 2 && blockIdx.y && threadIdx.y == 3 && threadIdx.z) __trap(); }"""
    fault = attempt(code, (2, 2, 3), (5, 4, 2)).fault
    assert str(fault).endswith(".cu:2: the kernel ran a trap instruction (block (0, 1, 2), thread (0, 3, 1))")


def test_a_fault_in_a_wrapper_names_the_lines_that_call_it():
    code = """__device__ __forceinline__ void put(int* p, int x) { *p = x; }
    __device__ __forceinline__ int get(int* p) { return *p; }
    __global__ void k(int* a) {
        if (blockIdx.x == 0) put(a, 1);
        else a[1] = get(a);
    }"""
    fault = attempt(code, 2, 1, np.zeros(2, np.int32)).fault
    assert re.search(r"\.cu:2 from \w+\.cu:5: .* wrote at \w+\.cu:1 from \w+\.cu:4;", str(fault)), str(fault)

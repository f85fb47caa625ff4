import importlib.util
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ado.analysis.occupancy import best_block, launch_metrics, occupancy
from ado.hardware.architectures import ARCHITECTURES, architecture
from ado.hardware.device import Gpu

ORACLE = r"""
#include <cstdio>
#include "cuda_occupancy.h"
int main() {
  int cc, warps, per_sm, reserved, threads, registers, shared;
  while (scanf("%d %d %d %d %d %d %d", &cc, &warps, &per_sm, &reserved, &threads, &registers, &shared) == 7) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = cc / 10, gpu.computeMinor = cc % 10, gpu.numSms = 1, gpu.warpSize = 32;
    gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = 32 * warps;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.sharedMemPerBlock = 48 << 10, gpu.sharedMemPerMultiprocessor = per_sm;
    gpu.sharedMemPerBlockOptin = per_sm - reserved, gpu.reservedSharedMemPerBlock = reserved;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = 1;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = shared;
    cudaOccDeviceState state;
    cudaOccResult fit;
    int grid, best;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &gpu, &kernel, &state, threads, shared)) return 1;
    if (cudaOccMaxPotentialOccupancyBlockSize(&grid, &best, &gpu, &kernel, &state, (size_t)shared)) return 2;
    printf("%d %u %d\n", fit.activeBlocksPerMultiprocessor, fit.limitingFactors, best);
  }
}
"""
LIMITER_BITS = {"warps": 1, "registers": 2, "shared": 4, "blocks": 8}


@pytest.fixture
def oracle():
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else []
    headers = [header for folder in folders for header in Path(folder).glob("*/include/cuda_occupancy.h")]
    if not headers or not shutil.which("g++"):
        pytest.skip("needs g++ and cuda_occupancy.h")
    Path("oracle.cpp").write_text(ORACLE)
    subprocess.run(["g++", "-I", headers[0].parent, "oracle.cpp", "-o", "oracle"], check=True)
    return Path("oracle").absolute()


def test_blocks_limiters_and_best_block_agree_with_cuda_occupancy_h(oracle):
    rng, cases = random.Random(0), []
    for number, facts in ARCHITECTURES.items():
        most = facts.max_shared_per_block if number >= 70 else 48 << 10
        for _ in range(300):
            threads = rng.choice([rng.randint(1, 1024), 32 * rng.randint(1, 32), 32, 256])
            registers = rng.choice([rng.randint(1, 255), rng.randint(16, 72)])
            shared = rng.choice([0, most, rng.randint(0, 8000), rng.randint(0, most)])
            cases.append((number, facts, threads, registers, shared))
    lines = [f"{n} {f.max_warps} {f.shared_bytes} {f.shared_reserved} {t} {r} {s}" for n, f, t, r, s in cases]
    answers = subprocess.run([oracle], input="\n".join(lines), text=True, capture_output=True, check=True)
    for line, (_, facts, *use), answer in zip(lines, cases, answers.stdout.splitlines(), strict=True):
        blocks, bits, best = map(int, answer.split())
        fit = occupancy(facts, *use)
        assert fit.blocks == blocks, line
        limiters = [name for name, blocks in fit.limits.items() if blocks == fit.blocks]
        assert sum(LIMITER_BITS[name] for name in limiters) == bits & 15, line
        assert best_block(facts, *use[1:]) == best, line


def test_a_kernel_that_cannot_launch_has_no_blocks_and_no_best_size():
    facts = architecture("sm_86")
    assert occupancy(facts, 1024, 72, 0).blocks == 0
    assert occupancy(facts, 1025, 16, 0).blocks == 0
    assert best_block(facts, 32, facts.max_shared_per_block + 1) is None


def test_launch_metrics_count_waves():
    metrics = launch_metrics(Gpu(arch="sm_80", sms=108, clock_mhz=1410), 648, 256, 64, 0)
    assert metrics.get("occupancy.theoretical_pct") == 50
    assert metrics.get("occupancy.limit.registers") == 4
    assert metrics.get("launch.waves") == 1.5

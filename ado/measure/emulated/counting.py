"""Count a launch: whole, or if it is too long, from runs of consecutive blocks spread over the grid.

Consecutive blocks show what neighbours share, and the spread shows how the work varies.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ado.emulator import L2Cache, Options, Result
from ado.hardware.architectures import SECTOR_BYTES
from ado.measure.emulated.demand import Tally, tensor_flops
from ado.measure.emulated.session import KernelFault, Session, fit
from ado.measure.emulated.traffic import Residency, Sample

_RUNS = 8
_PILOT_SHARE = 64  # a forecast may take this part of the limit, and a sample the next
_SAMPLE_SHARE = 6
_GOLDEN = (math.sqrt(5) - 1) / 2


def run_uncounted(session: Session, quiet: bool = False) -> Mapping[str, np.ndarray]:
    """`quiet` drops what the kernels print."""
    for index in range(len(session.steps)):
        if quiet:
            session.require_clean(index, session.run(index, Options(count=False)))
        else:
            session.finish(index, Options(count=False))
    return session.buffers


def count_whole(session: Session, hot: bool) -> list[Tally]:
    """Hot caches are what an earlier call of the same variant leaves behind."""
    options = Options(l2=L2Cache(session.device.cache_bytes))
    indices = range(len(session.steps))
    if hot:
        written = {name for name, buffer in session.job.buffers.items() if buffer.role != "input"}
        saved = {name: session.buffers[name].copy() for name in written}
        for index in indices:
            session.finish(index, options)
        for name, array in saved.items():
            session.buffers[name][...] = array
    return [Tally.of([session.finish(index, options)]) for index in indices]


def forecast(session: Session) -> list[float]:
    """Each launch's warp instructions, from its first blocks. Faults are left for the real run to find."""
    budget = max(1, session.limit // _PILOT_SHARE)
    costs = []
    for index, step in enumerate(session.steps):
        result = session.run(
            index, Options(count=False, check_shared=False, budget=budget, hard_budget=4 * budget)
        )
        blocks = math.prod(step.launch.grid)
        costs.append(result.total.warp_instructions / max(1, result.blocks_run) * blocks)
        if not result.blocks_run and not result.fault and len(session.steps) == 1:
            costs[-1] = max(costs[-1], _by_progress(session, budget))
            session.require_affordable_block(index, costs[-1] / blocks)
    return costs


def _by_progress(session: Session, budget: int) -> float:
    """Where not even one block ends in time: how much of the problem's bytes or FLOPs is done by then."""
    job, result = session.job, session.run(0, Options(check_shared=False, hard_budget=budget))
    total = result.total
    flops = total.flops_fp16 + total.flops_fp32 + total.flops_fp64 + sum(tensor_flops(total).values())
    progress = max(
        result.touched_bytes / max(1.0, min(job.bytes, job.footprint)), flops / (job.flops or math.inf)
    )
    # With no declared FLOPs, a kernel that only computes shows no progress, and must be tried.
    return total.warp_instructions / progress if progress and job.flops else 0.0


def count_sampled(session: Session, costs: Sequence[float], hot: bool) -> list[Tally]:
    budget = session.limit / _SAMPLE_SHARE / len(costs)
    sizes = {name: -(-array.nbytes // SECTOR_BYTES) * SECTOR_BYTES for name, array in session.buffers.items()}
    samples: list[Sample] = []
    for index, step in enumerate(session.steps):
        blocks = math.prod(step.launch.grid)
        try:
            runs, together = _run_sample(
                session, index, blocks, int(blocks * budget / max(1.0, costs[index]))
            )
        except KernelFault as fault:
            if all(sample.scale == 1 for sample in samples):
                raise
            hint = "an earlier launch was only sampled, and its missing results may be the cause"
            raise KernelFault(f"{fault}; {hint}: raise runner.max_instructions to tell") from None
        samples.append(Sample(runs, together, blocks, fit(step).blocks * step.gpu.sms, sizes))
    residency = Residency(session.device.cache_bytes)
    for sample in samples * hot:
        residency.launch(sample)
    return [_extrapolate(sample, *residency.launch(sample)) for sample in samples]


def block_runs(blocks: int, affordable: int) -> list[range]:
    """One run in each equal part of the grid, at offsets that follow no row length."""
    if 2 * max(2, affordable) >= blocks:  # a sample is run twice
        return [range(blocks)]
    count = min(_RUNS, max(2, affordable))
    length = max(1, affordable // count)
    runs = []
    for part in range(count):
        start, end = part * blocks // count, (part + 1) * blocks // count
        start += round((end - start - length) * (part * _GOLDEN % 1))
        runs.append(range(start, start + length))
    return runs


def _run_sample(
    session: Session, index: int, blocks: int, affordable: int
) -> tuple[list[Result], Result | None]:
    ranges = block_runs(blocks, affordable)
    last = [range(blocks - 1, blocks)] if ranges[-1].stop < blocks else []  # overruns show there
    results: list[Result] = []
    for run in ranges + last:
        result = session.run(index, Options(l2=L2Cache(session.device.cache_bytes), blocks=run))
        if results and not result.fault and not result.complete:
            # A block may wait for its predecessor, as in a chained scan. Then only a prefix can run.
            return results[:1], None
        session.require_clean(index, result)
        results.append(result)
    if len(ranges) == 1:
        return results, None
    together = session.run(
        index, Options(check_shared=False, blocks=[block for run in ranges for block in run])
    )
    # A fault here may come from running the blocks a second time.
    return results[: len(ranges)], together if together.complete else None


def _extrapolate(sample: Sample, dram_read: float, dram_write: float) -> Tally:
    tally = Tally.of(sample.runs, sample.scale)
    sectors = tally.total.l2_hits + tally.total.l2_misses
    misses = min(sectors, round(dram_read / SECTOR_BYTES))
    tally.total = replace(
        tally.total,
        dram_read_bytes=round(dram_read),
        dram_write_bytes=round(dram_write),
        l2_misses=misses,
        l2_hits=sectors - misses,
    )
    tally.footprints = sample.footprints
    tally.hottest_atomics = sample.extend(lambda run: run.hottest_atomics)
    tally.hottest_atomic_requests = sample.extend(lambda run: run.hottest_atomic_requests)
    tally.prefix_only = len(sample.runs) == 1 and sample.scale > 1
    counts = [run.total.warp_instructions for run in sample.runs]
    if len(counts) > 1 and any(counts):
        tally.error = statistics.stdev(counts) / statistics.mean(counts) / math.sqrt(len(counts))
    return tally

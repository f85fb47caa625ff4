"""A launch's counts of PTX, and what they would ask of a GPU.

ptxas expands some instructions, and adds spills.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from ado.analysis.time_model import Demand
from ado.emulator import Counters, Footprint, Result, SourceLine
from ado.hardware.architectures import L1_BYTES_PER_CYCLE, SECTOR_BYTES, WARP, Architecture, capability
from ado.measure.emulated.session import fit
from ado.measure.launches.prepare import Prepared

Changes = Mapping[str, int]  # instructions added to each pipe, or taken from it, for one of PTX

# The usual path through what ptxas emits, as nvdisasm shows it for sm_80 and sm_86.
_EXPANSIONS: dict[str, Changes] = {
    r"(div|sqrt|rcp)\.r[nzmp].*\.f32": {"fp32": 4, "alu": 2, "control": 1},
    r"(div|sqrt)\.r[nzmp].*\.f64": {"fp64": 8, "alu": 3, "control": 1},
    r"rcp\.r[nzmp].*\.f64": {"fp64": 5, "alu": 3, "control": 1},
    r"(div|rem)\.[su]\d+": {"xu": 3, "fp32": 7, "alu": 8},
    r"(mul|mad)\.(lo|hi|wide)\..*": {"alu": -1, "fp32": 1},  # integers are multiplied on the FMA pipe
}
_FP64_CONVERSION = r"cvt\..*f64.*"
_INTEGER_TO_FLOAT = r"cvt\.r[nz]\.f32\.[su]32"
_FLOAT_ATOMIC = r"(atom|red)\..*(f16|f32|f64).*"
_ASYNC_COPY = r"cp\.async\.c[ag]\..*"
_SPILL_BYTES = 4


@dataclass
class Tally:
    total: Counters
    lines: dict[SourceLine, Counters]
    arrays: dict[SourceLine, dict[str, str]]
    opcodes: dict[str, float]
    footprints: dict[str, Footprint]
    hottest_atomics: float
    hottest_atomic_requests: float
    blocks_run: int
    pipeline_depth: int
    prefix_only: bool = False  # only the first blocks could run
    error: float = 0.0  # the relative standard error of an extrapolated instruction count

    @classmethod
    def of(cls, runs: Sequence[Result], scale: float = 1.0) -> "Tally":
        """Sums times `scale`. Footprints and contention do not add up, and are the first run's."""
        lines: dict[SourceLine, Counters] = {}
        opcodes: Counter[str] = Counter()
        for run in runs:
            opcodes.update(run.opcodes)
            for line, counters in run.lines.items():
                lines[line] = lines.get(line, Counters()) + counters
        return cls(
            total=sum((run.total for run in runs), Counters()).scaled(scale),
            lines={line: counters.scaled(scale) for line, counters in lines.items()},
            arrays={line: names for run in runs for line, names in run.arrays.items()},
            opcodes={opcode: count * scale for opcode, count in opcodes.items()},
            footprints=runs[0].footprints,
            hottest_atomics=runs[0].hottest_atomics,
            hottest_atomic_requests=runs[0].hottest_atomic_requests,
            blocks_run=sum(run.blocks_run for run in runs),
            pipeline_depth=max(run.pipeline_depth for run in runs),
        )


def demand_of(step: Prepared, tally: Tally, spills: Counters) -> Demand:
    total, resident = tally.total + spills, fit(step)
    asynchronous = _executions(tally, _ASYNC_COPY)
    # ptxas combines a warp's integer atomics on one address. It cannot for floats, whose order matters.
    floating = _executions(tally, _FLOAT_ATOMIC)
    unseen = total.bulk_shared_bytes + total.tile_bytes  # shared memory's traffic that no warp asks for
    return Demand(
        blocks=math.prod(step.launch.grid),
        warps_per_block=resident.warps_per_block,
        blocks_per_sm=resident.blocks,
        instructions=_instructions(step, tally, total),
        tensor_flops=tensor_flops(total),
        l1_wavefronts=total.l1_lines + total.shared_wavefronts + unseen / L1_BYTES_PER_CYCLE,
        l2_read_bytes=total.l2_read_bytes,
        l2_write_bytes=total.l2_write_bytes,
        dram_bytes=total.dram_read_bytes + total.dram_write_bytes,
        serial_atomics=tally.hottest_atomics if floating else tally.hottest_atomic_requests,
        blocking_loads=max(0.0, total.global_load_requests - asynchronous),
        # Against the ideal: needless sectors that hit do not make a load's missing ones arrive sooner.
        l1_miss_rate=min(1.0, total.l1_misses / max(1, total.global_load_sectors_ideal)),
        l2_miss_rate=min(1.0, total.dram_read_bytes / max(1, total.l2_read_bytes)),
        barriers=total.barriers,
        constant_addresses=total.constant_addresses,
        copy_stages=total.bulk_phases,
        pipeline_depth=tally.pipeline_depth,
    )


def tensor_flops(counters: Counters) -> dict[str, int]:
    """By the name of the roof, for the types that were used."""
    counts = {field.name: getattr(counters, field.name) for field in fields(counters)}
    return {
        name.replace("_flops", ""): count
        for name, count in counts.items()
        if name.startswith("tensor_flops") and count
    }


def spill_counters(step: Prepared, tally: Tally) -> Counters:
    """ptxas says how many spills the code has, but not where, so each runs as often as the average line."""
    used = step.kernel.resources
    if not used.spill_load_bytes + used.spill_store_bytes:
        return Counters()
    executions = tally.total.warp_instructions / _static_instructions(step)
    loads, stores = (
        round(executions * size / _SPILL_BYTES) for size in (used.spill_load_bytes, used.spill_store_bytes)
    )
    sectors = WARP * _SPILL_BYTES // SECTOR_BYTES
    return Counters(
        warp_lsu=loads + stores,
        local_load_requests=loads,
        local_load_sectors=sectors * loads,
        local_store_requests=stores,
        local_store_sectors=sectors * stores,
        l1_lines=loads + stores,
        l2_write_bytes=SECTOR_BYTES * sectors * stores,
    )


def _instructions(step: Prepared, tally: Tally, total: Counters) -> dict[str, float]:
    pipes: dict[str, float] = defaultdict(float, xu=total.warp_sfu)
    for pipe in ("fp32", "fp64", "fp16", "alu", "lsu", "tensor", "control"):
        pipes[pipe] = getattr(total, f"warp_{pipe}")
    for pattern, changes in (_EXPANSIONS | _conversions(step.gpu.arch, step.gpu.architecture)).items():
        executions = _executions(tally, pattern)
        for pipe, count in changes.items():
            pipes[pipe] += count * executions
    return {pipe: max(0.0, count) for pipe, count in pipes.items()}


def _conversions(arch: str, facts: Architecture) -> dict[str, Changes]:
    moved: dict[str, Changes] = {}
    if facts.flops["fp64"] / 2 < facts.xu_lanes:
        moved[_FP64_CONVERSION] = {"xu": -1, "fp64": 1}  # graphics chips convert on their narrow fp64 pipe
    if capability(arch) >= 86:
        moved[_INTEGER_TO_FLOAT] = {"xu": -1, "alu": 1}
    return moved


def _executions(tally: Tally, pattern: str) -> float:
    return sum(count for opcode, count in tally.opcodes.items() if re.fullmatch(pattern, opcode))


def _static_instructions(step: Prepared) -> int:
    """Of the kernel's own body, without the moves that ptxas folds away and the counts leave out."""
    body = step.program.ptx.partition(f".entry {step.kernel.symbol}")[2].partition("\n}")[0]
    return max(1, len(re.findall(r"^\s*(?!mov\.|ld\.param|cvta\.)[@a-z].*;", body, re.MULTILINE)))

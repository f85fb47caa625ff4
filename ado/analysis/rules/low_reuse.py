"""The same data is fetched again and again, where registers or shared memory could have kept it."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import WORTHWHILE, Advice
from ado.hardware.architectures import SECTOR_BYTES, WARP
from ado.system.units import format_bytes, format_number

_REPEATED = 1.5
_TILE = 8.0  # the uses that a tile in registers gets from each value
_SHARED_PER_FMA = 0.25  # more wavefronts than this outweigh the multiply-adds that they feed
_PASSING = 2.0  # a value that only passes through shared memory is stored once and loaded once


def check(load: Load) -> Advice | None:
    candidates = [advice for advice in (_from_global(load), _from_shared(load)) if advice]
    return max(candidates, key=lambda advice: advice.gain.speedup if advice.gain else 0, default=None)


def _from_global(load: Load) -> Advice | None:
    # Sectors beyond the ideal are `uncoalesced`'s to remove.
    sectors, loads = traffic.ideal_load_sectors(load), load.total("global.load.requests")
    footprint = load.value("work.footprint_bytes")
    # Without a footprint, DRAM reads bound the distinct bytes, but only if the caches started cold.
    distinct = footprint or (load.value("dram.read_bytes") if load.profile.cache != "hot" else None)
    if not sectors or not distinct or sectors * SECTOR_BYTES < _REPEATED * distinct:
        return None
    reuse = sectors * SECTOR_BYTES / distinct
    saved = 1 - 1 / min(reuse, _TILE)
    scales = traffic.without_requests(load, saved * loads, addressing=2)
    passes = max(loads, traffic.global_passes(load) * sectors / max(sectors, traffic.global_sectors(load)))
    scales["l1"] = traffic.remaining(traffic.l1_passes(load), saved * passes)
    for level in ("l2", "dram"):
        if moved := load.traffic(level):
            least = max(distinct + load.total("dram.write_bytes"), (1 - saved) * moved)
            scales[level] = min(1.0, least / moved)
    return Advice(
        "low_reuse",
        load.gain(scales),
        evidence=f"Threads load {format_bytes(sectors * SECTOR_BYTES)} from {format_bytes(distinct)} "
        f"of data, so each byte about {format_number(reuse)} times",
        fix="Load each value once and use it many times: stage tiles in shared memory, "
        "and compute several outputs per thread.",
        counter="global.load.sectors",
        location=load.hottest_line(lambda line: total(line, "global.load.sectors")),
        moves_roof=scales.get("dram", 1.0) < 1 / WORTHWHILE,
    )


def _from_shared(load: Load) -> Advice | None:
    wavefronts = load.total("shared.wavefronts_ideal")
    multiply_adds = load.total("flops.fp32", "flops.fp64", "flops.fp16") / 2 / WARP
    staged = traffic.ideal_load_sectors(load) / traffic.SECTORS_PER_LINE
    if not staged:
        return None
    if multiply_adds >= _TILE * staged:
        needed = _SHARED_PER_FMA * multiply_adds
        evidence = f"A multiply-add takes {format_number(wavefronts / multiply_adds)} shared wavefronts"
        fix = "Compute several outputs per thread, so that a value from shared memory is reused in registers."
    elif wavefronts > 2 * _PASSING * staged and not load.units.get("tensor"):
        # With little arithmetic, as in a reduction, shared memory only carries values between threads.
        needed = _PASSING * staged
        evidence = (
            f"Shared memory is accessed {format_number(wavefronts / staged)} times for each global load"
        )
        fix = "Keep partial results in registers, and combine or exchange them within a warp by shuffles."
    else:
        return None
    if wavefronts < needed:
        return None
    saved = 1 - max(1 / _TILE, needed / wavefronts)
    scales = traffic.without_requests(load, saved * load.total("shared.requests"))
    scales["l1"] = traffic.remaining(traffic.l1_passes(load), saved * wavefronts)
    location = load.hottest_line(lambda line: total(line, "shared.wavefronts_ideal"))
    return Advice("low_reuse", load.gain(scales), evidence, fix, "shared.wavefronts", location)

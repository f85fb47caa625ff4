"""Rules that look at all of a variant's launches together."""

import math
from collections.abc import Sequence

from ado.analysis.gains import amdahl
from ado.analysis.load import MEMORY_UNITS, UNIT_TITLES, WORTHWHILE, Load, total
from ado.analysis.roofline import place
from ado.model.metrics import Origin
from ado.model.profile import Finding, Profile
from ado.model.vocabulary import Metric
from ado.system.units import format_bytes, format_time

_FEWER_BYTES = 0.95

_MUCH_LAUNCHING = 0.3

_DRAM_BOUND = 0.6
_SPARED = 0.45  # a kernel that writes as much as it reads leaves half its bytes in L2
_HITS_PCT = 80.0
_REACHING_DRAM = 0.25  # of L2's traffic. Stores always count as hits, so the rate alone can mislead

_CACHE_STATES = {
    "hot": "Caches were hot, so DRAM need not be read at all.",
    "cold": "Caches were cold, so each input came from DRAM once; a caller that has just used it sees less.",
    None: "The report does not say whether caches were hot or cold (ncu flushes them unless told otherwise).",
}


def unfused(loads: Sequence[Load]) -> Finding | None:
    """Launches that pass data to each other through memory, or that each read the same input."""
    if len(loads) < 2 or not all(load.time_us and load.units for load in loads):
        return None
    passed, reread = _links(loads)
    if not (passed or reread) and any(load.launch.reads or load.launch.writes for load in loads):
        return None
    # `work.bytes` counts an in-out buffer twice, and the footprint counts scratch buffers.
    totals = loads[0].profile.metrics
    declared = totals.get("work.bytes"), totals.get("work.footprint_bytes")
    needed = min(filter(None, declared), default=None)
    if not all(load.value("work.footprint_bytes") for load in loads):
        needed = declared[0] or needed  # DRAM's traffic counts an in-out buffer twice as well
    touched = sum(load.value("work.footprint_bytes") or load.total("dram.bytes") for load in loads)
    kept = min(1.0, needed / touched) if needed and touched else 1.0
    parts = [f"{len(loads)} launches"]
    if passed:
        parts.append(f"pass {', '.join(passed)} through memory")
    if reread:
        parts.append(f"{'and ' * bool(passed)}read {', '.join(reread)} more than once")
    evidence = " ".join(parts)
    if needed and kept < _FEWER_BYTES:
        evidence += f": they touch {format_bytes(touched)} where {format_bytes(needed)} would do"
    gain = sum(load.time_us or 0 for load in loads) / _fused_us(loads, kept)
    return Finding(
        id="unfused",
        speedup=amdahl(totals.share_in_kernels(), gain),
        evidence=f"{evidence}.",
        fix="Do the steps in one kernel, and keep what passes between them in registers or shared memory.",
        origin=loads[0].origin("work.footprint_bytes") or loads[0].origin("dram.bytes"),
        counter="launch.count",
        moves_roof=kept < _FEWER_BYTES,
    )


def _links(loads: Sequence[Load]) -> tuple[list[str], list[str]]:
    """The buffers that a launch reads after an earlier one wrote them, and after one only read them."""
    written: set[str] = set()
    read: set[str] = set()
    passed: set[str] = set()
    reread: set[str] = set()
    for load in loads:
        passed |= written.intersection(load.launch.reads)
        reread |= read.intersection(load.launch.reads)
        written.update(load.launch.writes)
        read.update(load.launch.reads)
    return sorted(passed), sorted(reread - passed)


def _fused_us(loads: Sequence[Load], kept: float) -> float:
    """One launch, in which the steps shrink only as their bytes do, and each unit does the work of all."""
    longest = max(loads, key=lambda load: load.time_us or 0)
    bodies = [(load.time_us or 0) * (1 - load.fixed) for load in loads]
    floors = [max(bodies), kept * sum(bodies)]
    for unit in UNIT_TITLES:
        busy_us = sum((load.time_us or 0) * load.units.get(unit, 0.0) for load in loads)
        # Index arithmetic goes with the loads and stores that it serves.
        floors.append(busy_us * (kept if unit in (*MEMORY_UNITS, "issue", "alu") else 1.0))
    return (longest.time_us or 0) * longest.fixed + max(floors)


def launch_overhead(loads: Sequence[Load]) -> Finding | None:
    """A sequence of launches so short that starting them is much of the time."""
    time_us = sum(load.time_us or 0 for load in loads)
    launching_us = sum((load.time_us or 0) * load.fixed for load in loads)
    if len(loads) < 2 or not time_us or launching_us < _MUCH_LAUNCHING * time_us:
        return None
    return Finding(
        id="launch_overhead",
        speedup=None,  # what a graph saves depends on the host and the driver
        evidence=f"Starting {len(loads)} launches takes about {format_time(launching_us)} (modelled), "
        f"{launching_us / time_us:.0%} of the time.",
        fix="Fuse the launches, replay them as a CUDA graph (`graph: true`), or give each more work.",
        origin="modelled",
        counter="launch.count",
    )


def copies(loads: Sequence[Load]) -> Finding | None:
    fix = (
        "Write results in place, without `clone()`, `copy_()` or `.to()`, "
        "and do not zero what a kernel overwrites."
    )
    return _outside_kernels(loads[0].profile, "copies", "time.copy_us", "Copies and fills take", fix)


def idle_gaps(loads: Sequence[Load]) -> Finding | None:
    fix = "Keep values on the GPU: `.item()`, `.cpu()`, boolean masks and synchronizing all wait for it."
    return _outside_kernels(
        loads[0].profile, "idle_gaps", "time.host_us", "The GPU waits for the host for", fix
    )


def _outside_kernels(profile: Profile, name: str, counter: Metric, what: str, fix: str) -> Finding | None:
    """The gain if that time were gone, as far as the roof allows."""
    share, placement = profile.metrics.share_of_time(counter), place(profile)
    speedup = min(1 / (1 - share), placement.headroom if placement else math.inf)
    if speedup < WORTHWHILE:
        return None
    evidence = f"{what} {format_time(profile.metrics.values[counter])}, {share:.0%} of the time."
    return Finding(id=name, speedup=speedup, evidence=evidence, fix=fix, origin="measured", counter=counter)


def cache_resident(loads: Sequence[Load]) -> Finding | None:
    """DRAM is far from its roof because the data fits in L2. Low DRAM throughput alone never shows that."""
    load = max(loads, key=lambda load: load.time_us or 0)
    if load.units.get("dram", 0.0) >= _DRAM_BOUND:
        return None
    totals, placement = load.profile.metrics, place(load.profile)
    if placement and placement.binding == "compute":
        return None  # nobody would chase DRAM
    moved, needed = total(totals, "dram.bytes"), total(totals, "work.bytes")
    if load.profile.cache == "cold" and moved > _SPARED * needed > 0:
        return None  # the cache did not spare DRAM most of the problem's bytes
    footprint = totals.find("work.footprint_bytes")
    capacity = load.fact("gpu.l2_bytes") or (load.device.cache_bytes if load.device else None)
    if footprint and capacity:
        if footprint.value > capacity:
            return None
        evidence = f"All {format_bytes(footprint.value)} of data fit in the {format_bytes(capacity)} of L2"
        origin: Origin | None = footprint.origin
    elif _mostly_hits(load):
        evidence, origin = f"{load.show('l2.hit_pct')} of L2's accesses hit", load.origin("l2.hit_pct")
    else:
        return None
    if "dram" in load.units:
        evidence += f", and {load.busy('dram')}"
    return Finding(
        id="cache_resident",
        speedup=None,
        evidence=f"{evidence}. {_CACHE_STATES[load.profile.cache]}",
        fix="Do not chase DRAM bandwidth here: judge by time and by the busiest unit. "
        "If real inputs are larger, measure at their size.",
        origin=origin,
    )


def _mostly_hits(load: Load) -> bool:
    dram, l2 = load.value("dram.bytes"), load.value("l2.bytes")
    if dram is not None and l2 and dram > _REACHING_DRAM * l2:
        return False
    return load.total("l2.hit_pct") >= _HITS_PCT

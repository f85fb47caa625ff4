"""Launches that pass data to each other through memory, or that each read the same input."""

from collections.abc import Sequence

from ado.analysis.load import MEMORY_UNITS, UNIT_TITLES, Load
from ado.model.profile import Finding
from ado.system.units import format_bytes

_FEWER_BYTES = 0.95


def check(loads: Sequence[Load]) -> Finding | None:
    if len(loads) < 2 or not all(load.time_us and load.units for load in loads):
        return None
    passed, reread = _links(loads)
    if not (passed or reread) and any(load.launch.reads or load.launch.writes for load in loads):
        return None
    # `work.bytes` counts an in-out buffer twice, and the footprint counts scratch buffers.
    totals = loads[0].profile.metrics
    declared = totals.get("work.bytes"), totals.get("work.footprint_bytes")
    needed = min(filter(None, declared), default=None)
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
    return Finding(
        id="unfused",
        speedup=sum(load.time_us or 0 for load in loads) / _fused_us(loads, kept),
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

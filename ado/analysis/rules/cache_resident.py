"""DRAM is far from its roof because the data fits in L2. Low DRAM throughput alone never shows that."""

from collections.abc import Sequence

from ado.analysis.load import Load
from ado.model.metrics import Origin
from ado.model.profile import Finding
from ado.system.units import format_bytes

_DRAM_BOUND = 0.6
_HITS_PCT = 80.0
_REACHING_DRAM = 0.25  # of L2's traffic. Stores always count as hits, so the rate alone can mislead

_STATES = {
    "hot": "Caches were hot, so DRAM need not be read at all.",
    "cold": "Caches were cold, so each input came from DRAM once; a caller that has just used it sees less.",
    None: "The report does not say whether caches were hot or cold (ncu flushes them unless told otherwise).",
}


def check(loads: Sequence[Load]) -> Finding | None:
    load = max(loads, key=lambda load: load.time_us or 0)
    if load.units.get("dram", 0.0) >= _DRAM_BOUND:
        return None
    footprint = load.profile.metrics.find("work.footprint_bytes")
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
        evidence=f"{evidence}. {_STATES[load.profile.cache]}",
        fix="Do not chase DRAM bandwidth here: judge by time and by the busiest unit. "
        "If real inputs are larger, measure at their size.",
        origin=origin,
    )


def _mostly_hits(load: Load) -> bool:
    dram, l2 = load.value("dram.bytes"), load.value("l2.bytes")
    if dram is not None and l2 and dram > _REACHING_DRAM * l2:
        return False
    return load.total("l2.hit_pct") >= _HITS_PCT

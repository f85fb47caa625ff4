"""Sum a report's counters for each machine instruction into counters for each source line."""

from collections import Counter, defaultdict
from typing import Any

from ado.model.profile import LineProfile
from ado.model.vocabulary import metric
from ado.ncu.labels import metric_name
from ado.system.text import storable

_SECTORS = "memory_l2_theoretical_sectors_global"
_PLAIN = {
    "inst_executed": "instructions.warp",
    "thread_inst_executed": "instructions.thread",
    "memory_l1_wavefronts_shared": "shared.wavefronts",
    "memory_l1_wavefronts_shared_ideal": "shared.wavefronts_ideal",
    "memory_l1_tag_requests_global": "l1.lines",
    "smsp__pcsamp_sample_count": "warp.samples",
}
_LOCAL_SECTORS = "memory_l2_theoretical_sectors_local"

_GLOBAL = {"LDG": "load", "LDGSTS": "load", "LD": "load", "STG": "store", "ST": "store"}
_LOCAL = {"LDL": "load", "LD": "load", "STL": "store", "ST": "store"}
_BY_OPCODE = {
    **dict.fromkeys(("LDG", "LDGSTS"), "global.load.requests"),
    "STG": "global.store.requests",
    "LDL": "local.load.requests",
    "STL": "local.store.requests",
    **dict.fromkeys(("LDS", "LDSM", "STS", "STSM"), "shared.requests"),
    **dict.fromkeys(("ATOM", "ATOMG", "RED", "REDG"), "atomics.global.requests"),
    "ATOMS": "atomics.shared.requests",
    **dict.fromkeys(("DADD", "DMUL", "DFMA", "DSETP", "DMNMX"), "instructions.fp64"),
}


def source_lines(action: Any) -> list[LineProfile]:
    """`action` is a launch as `ncu_report` gives it. Code with no line information goes under line 0."""
    wanted = {*_PLAIN, _SECTORS, _SECTORS + "_ideal", _LOCAL_SECTORS}
    by_address: dict[int, dict[str, int]] = defaultdict(dict)
    for label in action.metric_names():
        if (name := metric_name(label)) in wanted:
            for address, count in _instances(action.metric_by_name(label)):
                by_address[address][name] = count
    totals: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for address, counts in by_address.items():
        source = action.source_info(address)
        place = (storable(source.file_name()), source.line()) if source else ("", 0)
        totals[place].update(_translated(counts, _opcode(action.sass_by_pc(address))))
    lines = []
    for (file, number), sums in sorted(totals.items()):
        lines.append(LineProfile(file=file, line=number))
        for name, count in sums.items():
            lines[-1].metrics.put(metric(name), count, "measured")
    return lines


def _instances(counter: Any) -> list[tuple[int, int]]:
    if counter is None or not counter.has_correlation_ids():
        return []
    addresses = counter.correlation_ids()
    counts = ((index, counter.as_uint64(index)) for index in range(counter.num_instances()))
    return [(addresses.as_uint64(index), count) for index, count in counts if count]


def _opcode(instruction: str) -> str:
    """`LDG` for `@!P0 LDG.E.64 R2, [R4]`."""
    return next((word for word in instruction.split() if not word.startswith("@")), "").partition(".")[0]


def _translated(counts: dict[str, int], opcode: str) -> dict[str, int]:
    found = {ours: counts.get(theirs) for theirs, ours in _PLAIN.items()}
    if opcode in _BY_OPCODE:
        found[_BY_OPCODE[opcode]] = counts.get("inst_executed")
    if opcode in _GLOBAL:
        found[f"global.{_GLOBAL[opcode]}.sectors"] = counts.get(_SECTORS)
        found[f"global.{_GLOBAL[opcode]}.sectors_ideal"] = counts.get(_SECTORS + "_ideal")
    if opcode in _LOCAL:
        found[f"local.{_LOCAL[opcode]}.sectors"] = counts.get(_LOCAL_SECTORS)
    return {name: count for name, count in found.items() if count}

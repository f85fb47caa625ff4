"""Read a .ncu-rep through NVIDIA's `ncu_report`. It crashes on some files, so this runs in a worker."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from ado.model.profile import LineProfile
from ado.model.reader import ImportOptions
from ado.model.vocabulary import metric
from ado.ncu.labels import SECTORS, WAVEFRONTS, in_base_units, metric_name
from ado.ncu.report import (
    DEVICE_NAME,
    DURATION,
    Dims,
    RawLaunch,
    RawMetrics,
    Report,
    UnreadLaunch,
    gather,
    is_plausible,
)
from ado.system.errors import InputError, VariantError
from ado.system.text import storable

_PLAIN = {
    "inst_executed": "instructions.warp",
    "thread_inst_executed": "instructions.thread",
    WAVEFRONTS: "shared.wavefronts",
    WAVEFRONTS + "_ideal": "shared.wavefronts_ideal",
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


def read_native(path: str, options: ImportOptions) -> Report:
    try:
        import ncu_report
    except ImportError:
        raise InputError(
            "reading .ncu-rep needs the ncu-report package; install it, or import the output of "
            "`ncu --import REPORT --page raw --csv`"
        ) from None
    # The library prints its own complaints, and the caller's one line says it better.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.dup2(2, 1)
    return gather(_entries(ncu_report.load_report(path)), options)


def _entries(context: Any) -> Iterator[UnreadLaunch]:
    actions = (action for stream in context for action in stream)
    for index, action in enumerate(actions):
        name = action.name(action.NameBase_DEMANGLED) or action.name()
        if not name:
            raise VariantError(f"launch {index} has no name")
        name = storable(name)
        shape = (_dims(action, "grid"), _dims(action, "block"), _arch(action))
        launch = RawLaunch(name, *shape)
        # The context owns what its actions point to, so it must outlive them.
        yield UnreadLaunch(
            str(index), name, shape, _value(action, DURATION), partial(_load, launch, action, context)
        )


def _load(launch: RawLaunch, action: Any, _context: Any) -> RawLaunch:
    for label in action.metric_names():
        if (metric := action.metric_by_name(label)) is None:
            continue
        value, unit = metric.value() if metric.has_value() else None, metric.unit() or ""
        launch.dump.append((label, unit, "" if value is None else str(value)))
        if isinstance(value, int | float) and is_plausible(value):
            launch.counters.setdefault(metric_name(label), in_base_units(value, unit))
    launch.device = storable(str(_value(action, DEVICE_NAME) or "")) or None
    launch.lines = _source_lines(action)
    return launch


def _value(action: Any, name: str) -> Any:
    metric = action.metric_by_name(name)
    return metric.value() if metric is not None and metric.has_value() else None


def _dims(action: Any, kind: str) -> Dims | None:
    x, y, z = (_value(action, f"launch__{kind}_dim_{axis}") for axis in "xyz")
    return (int(x), int(y), int(z)) if x and y and z else None


def _arch(action: Any) -> str | None:
    names = (f"device__attribute_compute_capability_{part}" for part in ("major", "minor"))
    return RawMetrics({name: _value(action, name) or 0 for name in names}).arch


def _source_lines(action: Any) -> list[LineProfile]:
    """Each instruction's counters, summed by source line. Code with no line information goes under line 0."""
    wanted = {*_PLAIN, SECTORS, SECTORS + "_ideal", _LOCAL_SECTORS}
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
        found[f"global.{_GLOBAL[opcode]}.sectors"] = counts.get(SECTORS)
        found[f"global.{_GLOBAL[opcode]}.sectors_ideal"] = counts.get(SECTORS + "_ideal")
    if opcode in _LOCAL:
        found[f"local.{_LOCAL[opcode]}.sectors"] = counts.get(_LOCAL_SECTORS)
    return {name: count for name, count in found.items() if count}

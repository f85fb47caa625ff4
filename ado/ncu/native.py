"""Read a .ncu-rep through NVIDIA's `ncu_report`. It crashes on some files, so this runs in a worker."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from ado.model.reader import ImportOptions
from ado.ncu.labels import metric_name
from ado.ncu.lines import source_lines
from ado.ncu.report import (
    DEVICE_NAME,
    DURATION,
    Counters,
    Dims,
    Entry,
    Launch,
    Report,
    gather,
    is_plausible,
)
from ado.ncu.units import in_base_units
from ado.system.errors import InputError, VariantError
from ado.system.text import storable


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


def _entries(context: Any) -> Iterator[Entry]:
    actions = (action for stream in context for action in stream)
    for index, action in enumerate(actions):
        name = action.name(action.NameBase_DEMANGLED) or action.name()
        if not name:
            raise VariantError(f"launch {index} has no name")
        name = storable(name)
        shape = (_dims(action, "grid"), _dims(action, "block"), _arch(action))
        launch = Launch(name, *shape)
        # The context owns what its actions point to, so it must outlive them.
        yield Entry(
            str(index), name, shape, _value(action, DURATION), partial(_load, launch, action, context)
        )


def _load(launch: Launch, action: Any, _context: Any) -> Launch:
    for label in action.metric_names():
        if (metric := action.metric_by_name(label)) is None:
            continue
        value, unit = metric.value() if metric.has_value() else None, metric.unit() or ""
        launch.dump.append((label, unit, "" if value is None else str(value)))
        if isinstance(value, int | float) and is_plausible(value):
            launch.counters.setdefault(metric_name(label), in_base_units(value, unit))
    launch.device = storable(str(_value(action, DEVICE_NAME) or "")) or None
    launch.lines = source_lines(action)
    return launch


def _value(action: Any, name: str) -> Any:
    metric = action.metric_by_name(name)
    return metric.value() if metric is not None and metric.has_value() else None


def _dims(action: Any, kind: str) -> Dims | None:
    x, y, z = (_value(action, f"launch__{kind}_dim_{axis}") for axis in "xyz")
    return (int(x), int(y), int(z)) if x and y and z else None


def _arch(action: Any) -> str | None:
    names = (f"device__attribute_compute_capability_{part}" for part in ("major", "minor"))
    return Counters({name: _value(action, name) or 0 for name in names}).arch

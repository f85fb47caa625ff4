"""A timeline's tables, as ready text for the terminal and the run's note."""

from collections.abc import Callable, Sequence

from ado.model.kernel_names import distinct_names, short_name
from ado.model.profile import Finding
from ado.system.units import duration, format_bytes, format_number, format_speedup, percent
from ado.timeline.breakdown import Breakdown, GpuTime, Phases, gain
from ado.timeline.model import COPIES, COPY_NAMES, HostMemory, Kind, Operation, Operations, Summary

Rows = list[dict[str, str]]
_TOP_KERNELS = 10
_MOST_GPUS = 16
_NAME_WIDTH = 48
_MEMORY_NAMES = {HostMemory.UNSTATED: "", HostMemory.FAULTED: "managed, on a page fault"}


def timeline_tables(phases: Phases, wanted: Callable[[str], bool]) -> dict[str, Rows]:
    """`wanted` picks kernels by name."""
    whole = phases.whole
    named = (
        [("all", whole), ("start-up", phases.startup), ("steady", phases.steady)] if phases.startup else []
    )
    shown = {gpu.lane.gpu for gpu in whole.gpus[:_MOST_GPUS]}
    times = [
        _time_row(gpu, phase, whole)
        for phase, run in named or [("", whole)]
        for gpu in (run.gpus if run else [])
        if gpu.lane.gpu in shown
    ]
    copies = [
        ({"GPU": gpu.gpu.label} if len(whole.gpus) > 1 else {}) | _copy_row(op)
        for gpu in whole.gpus[:_MOST_GPUS]
        for op in gpu.copies
    ]
    in_steady = {op.name: op for op in phases.steady.kernels}
    kernels = []
    for op, row in _kernel_rows(whole.kernels, wanted):
        row["most gain"] = _gain(whole, op)
        if phases.startup:
            row["when steady"] = _gain(phases.steady, in_steady[op.name]) if op.name in in_steady else ""
        kernels.append(row)
    more = f" (the first {_MOST_GPUS} of {len(whole.gpus)} GPUs)" if len(whole.gpus) > _MOST_GPUS else ""
    tables = {f"Where the time went{more}": times, f"Copies{more}": copies, "Top kernels": kernels}
    return {title: rows for title, rows in tables.items() if rows}


def summary_tables(summary: Summary, wanted: Callable[[str], bool]) -> dict[str, Rows]:
    kernels = summary.kernels
    work = summary.operations.total_ns
    calls = sorted(summary.calls_ns.items(), key=lambda call: -call[1])[:5]
    tables = {
        "Copies": [_copy_row(op) for op in summary.operations.only(*COPIES, Kind.MEMSET)],
        "Top kernels": [
            row | {"most gain if never idle": _factor(gain(op.total_ns, work))}
            for op, row in _kernel_rows(kernels, wanted)
        ],
        "Longest API calls": [{"call": name, "total": duration(ns)} for name, ns in calls],
    }
    return {title: rows for title, rows in tables.items() if rows}


def action_rows(actions: Sequence[Finding]) -> Rows:
    return [
        {
            "#": str(rank),
            "gain for the run": _factor(action.speedup),
            "finding": action.id,
            "where": short_name(action.launch, _NAME_WIDTH) if action.launch else "the timeline",
            "fix": action.fix,
        }
        for rank, action in enumerate(actions, 1)
    ]


def _time_row(gpu: GpuTime, phase: str, whole: Breakdown) -> dict[str, str]:
    """The shares add up to 100%, but for the column of all NCCL."""
    row = {"GPU": gpu.gpu.label} | ({"phase": phase} if phase else {})
    row |= {"span": duration(gpu.span), "busy": duration(gpu.busy)}
    parts = {"kernels": gpu.compute}
    if any(other.collective for other in whole.gpus):
        parts |= {"NCCL alone": gpu.exposed_collective, "(all NCCL)": gpu.collective}
    parts |= {"transfers alone": gpu.exposed_transfer, "other copies": gpu.other, "idle": gpu.idle}
    return row | {name: percent(ns, gpu.span) for name, ns in parts.items()}


def _copy_row(op: Operation) -> dict[str, str]:
    rate = Operations([op]).gbps
    return {
        "direction": COPY_NAMES[op.kind],
        "host memory": _MEMORY_NAMES.get(op.memory, op.memory.name.lower()),
        "count": f"{op.count:,}",
        "bytes": "" if op.bytes is None else format_bytes(op.bytes),
        "time": duration(op.total_ns),
        "GB/s": format_number(rate) if rate else "",
    }


def _kernel_rows(
    kernels: Operations, wanted: Callable[[str], bool]
) -> list[tuple[Operation, dict[str, str]]]:
    total = kernels.total_ns
    rows = []
    shown = [op for op in kernels if wanted(op.name)][:_TOP_KERNELS]
    for op, name in zip(shown, distinct_names([op.name for op in shown], _NAME_WIDTH), strict=True):
        row = {"kernel": name, "launches": f"{op.count:,}"}
        row |= {"total": duration(op.total_ns), "mean": duration(op.total_ns / max(op.count, 1))}
        rows.append((op, row | {"share": percent(op.total_ns, total)}))
    return rows


def _gain(run: Breakdown, kernel: Operation) -> str:
    return _factor(gain(run.time_of(kernel), run.span))


def _factor(factor: float | None) -> str:
    return "no limit" if factor is None else format_speedup(factor)

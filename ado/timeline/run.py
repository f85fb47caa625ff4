"""A timeline or a summary, from whichever reader, as a diagnosed run with its numbers and pictures."""

import re
from pathlib import Path

import numpy as np

from ado.model.kernel_names import base_name
from ado.model.metrics import Metrics
from ado.model.profile import LaunchProfile, Profile
from ado.model.reader import Imported, ImportOptions
from ado.model.record import RunRecord
from ado.model.vocabulary import metric
from ado.system.errors import InputError, unknown
from ado.system.units import counted, duration, format_time, percent
from ado.timeline.breakdown import Phases, split_phases
from ado.timeline.diagnosis import diagnose_summary, diagnose_timeline
from ado.timeline.intervals import Intervals
from ado.timeline.model import COPIES, KERNELS, Kind, Operation, Operations, Summary, Timeline
from ado.timeline.plots import pareto_chart, timeline_picture
from ado.timeline.selection import select
from ado.timeline.tables import summary_tables, timeline_tables

# Every timeline has the same kernel, so that any two can be compared and chained.
KERNEL = "timeline"
_PARTS = ("span", "busy", "compute", "collective", "exposed_collective", "exposed_transfer", "idle")

_DIRECTIONS = {"h2d": Kind.H2D, "d2h": Kind.D2H, "d2d": Kind.D2D, "peer": Kind.PEER}


def phases_of(timeline: Timeline, options: ImportOptions) -> Phases:
    """Whoever picks a part of the trace has already said which part matters."""
    return split_phases(select(timeline, options.window_us, options.nvtx), find_startup=not _picked(options))


def timeline_run(phases: Phases, tool: str, variant: str, options: ImportOptions) -> Imported:
    timeline = phases.whole.selection.timeline
    models = dict.fromkeys(gpu.gpu.name for gpu in phases.whole.gpus if gpu.gpu.name)
    record = RunRecord(kernel=KERNEL, variant=variant, runner=tool, device=" + ".join(models) or "unknown")
    record.params = {**_picked(options)}
    record.profile = _timeline_profile(phases, is_whole_trace=not _picked(options))
    record.profile.details["tables"] = timeline_tables(phases, options.wants)
    record.profile.details["gpus"] = [
        {"label": gpu.gpu.label, "name": gpu.gpu.name}
        | {f"{part}_us": getattr(gpu, part) / 1e3 for part in _PARTS}
        for gpu in phases.whole.gpus
    ]
    record.diagnosis = diagnose_timeline(phases)
    if timeline.version:
        record.profile.notes.append(f"Exported by nsys {timeline.version}.")
    imported = _with_kernels(record, phases.whole.kernels, options)
    if phases.whole.span:
        imported.files["timeline.png"] = timeline_picture(phases, variant)
    return imported


def summary_run(summary: Summary, tool: str, variant: str, options: ImportOptions) -> Imported:
    if _picked(options):
        raise InputError("a summary has no timestamps, so --window and --nvtx need the .nsys-rep or .sqlite")
    record = RunRecord(kernel=KERNEL, variant=variant, runner=tool, device="unknown")
    record.profile, record.diagnosis = _summary_profile(summary), diagnose_summary(summary)
    record.profile.details["tables"] = summary_tables(summary, options.wants)
    return _with_kernels(record, summary.kernels, options)


def _with_kernels(record: RunRecord, kernels: Operations, options: ImportOptions) -> Imported:
    """`--kernel` narrows the list of kernels. Totals and findings stay those of the whole."""
    record.profile.launches = [launch for launch in record.profile.launches if options.wants(launch.name)]
    if options.kernel is not None and not record.profile.launches:
        raise InputError(unknown("kernel", options.kernel, {base_name(op.name)[:80] for op in kernels}))
    files: dict[str, bytes | Path] = {}
    if kernels.total_ns:
        files["pareto.png"] = pareto_chart(kernels, record.variant)
    return Imported(record, files)


def _picked(options: ImportOptions) -> dict[str, str]:
    picked = {} if options.nvtx is None else {"nvtx": options.nvtx}
    if options.window_us is not None:
        picked["window"] = ":".join("" if us is None else format_time(us) for us in options.window_us)
    return picked


def _timeline_profile(phases: Phases, is_whole_trace: bool = True) -> Profile:
    whole = phases.whole
    timeline = whole.selection.timeline
    profile = _totals(whole.kernels, whole.copies)
    profile.notes, profile.warnings = list(timeline.notes), list(timeline.warnings)
    span = (Intervals.around(timeline.activities) if is_whole_trace else whole.selection.period).total
    times: dict[str, float | None] = {
        "busy": Intervals.of(whole.selection.activities).total,
        "span": span or None,
    }
    if whole.gpus:
        times["idle"] = whole.mean(lambda gpu: gpu.idle)
        times["transfer_exposed"] = whole.mean(lambda gpu: gpu.exposed_transfer)
    if whole.kernels.only(Kind.COLLECTIVE):
        times["nccl_exposed"] = whole.mean(lambda gpu: gpu.exposed_collective)
    if phases.startup:
        times["steady"] = phases.steady.selection.period.total
        times["startup"] = span - phases.steady.selection.period.total
    if is_whole_trace:
        times["capture"] = timeline.capture_ns
    for name, ns in times.items():
        profile.metrics.put(metric(f"timeline.{name}_us"), None if ns is None else ns / 1e3, "measured")
    profile.metrics.put("timeline.gpus", len(whole.gpus), "measured")
    if is_whole_trace and timeline.capture_ns and 0 < span < timeline.capture_ns / 2:
        profile.warnings.append(
            f"From its first to its last, the GPU's work spans {percent(span, timeline.capture_ns)} of the "
            f"{duration(timeline.capture_ns)} recorded. Gains are for that part; the rest is the host's."
        )
    if is_whole_trace and not whole.kernels and (launches := _launch_calls(timeline)):
        profile.warnings.append(
            f"The program made {counted(launches, 'launch call')}, yet no kernel was recorded. The profiler "
            "may be older than the driver, or have stopped before the GPU's records were flushed."
        )
    if whole.kernels.only(Kind.GRAPH):
        profile.warnings.append(
            "CUDA graphs were traced as a whole: they count as busy time, but their kernels are in no total. "
            "Record with --cuda-graph-trace=node to see them."
        )
    return profile


def _summary_profile(summary: Summary) -> Profile:
    kernels = summary.kernels
    copies = summary.operations.only(*COPIES, Kind.MEMSET)
    # A summary of kernels says nothing about copies, and the other way round.
    profile = _totals(kernels, copies, absent_is_zero=False)
    profile.warnings = list(summary.warnings)
    profile.notes = [
        "A summary has no timestamps. For idle time, overlap and gains for the whole run, import the "
        ".nsys-rep, its .sqlite, or the output of `nsys stats --report cuda_gpu_trace`.",
        *summary.notes,
    ]
    return profile


def _launch_calls(timeline: Timeline) -> int:
    names = [
        index for index, name in enumerate(timeline.names) if re.search("LaunchKernel|GraphLaunch", name)
    ]
    return int(np.isin(timeline.calls["name"], names).sum())


def _totals(work: Operations, copies: Operations, absent_is_zero: bool = True) -> Profile:
    kernels = work.only(*KERNELS)
    values: dict[str, float | None] = {}
    for name, given, found in (("kernel", work, kernels), ("memcpy", copies, copies.only(*COPIES))):
        if given or absent_is_zero:
            values[f"{name}_count"], values[f"{name}_us"] = found.total_count, found.total_ns / 1e3
    if kernels.total_ns:
        values["top_kernel_pct"] = 100 * kernels[0].total_ns / kernels.total_ns
        values["pareto_kernels"] = kernels.pareto_count
    for name, kind in (("nccl", Kind.COLLECTIVE), ("graph", Kind.GRAPH), ("memset", Kind.MEMSET)):
        if found := Operations(work + copies).only(kind):
            values[f"{name}_count"], values[f"{name}_us"] = found.total_count, found.total_ns / 1e3
    for name, kind in _DIRECTIONS.items():
        if found := copies.only(kind):
            values[f"{name}.time_us"] = found.total_ns / 1e3
            values[f"{name}.bytes"], values[f"{name}.gbps"] = found.total_bytes, found.gbps
    profile = Profile(launches=[_launch(op) for op in work])
    for name, value in values.items():
        profile.metrics.put(metric(f"timeline.{name}"), value, "measured")
    return profile


def _launch(kernel: Operation) -> LaunchProfile:
    metrics = Metrics()
    metrics.put("timeline.kernel_us", kernel.total_ns / 1e3, "measured")
    metrics.put("launch.count", kernel.count, "measured")
    return LaunchProfile(name=kernel.name, metrics=metrics)

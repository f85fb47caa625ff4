"""A timeline's phases, and its numbers as a profile."""

import re
from collections.abc import Sequence

import numpy as np

from ado.model.metrics import Metrics
from ado.model.profile import LaunchProfile, Profile
from ado.model.vocabulary import metric
from ado.timeline.breakdown import Breakdown, Phases
from ado.timeline.intervals import Intervals
from ado.timeline.model import COPIES, KERNELS, Kind, Operation, Summary, Timeline
from ado.timeline.operations import (
    counted,
    duration,
    gbps,
    only,
    pareto_count,
    percent,
    total_bytes,
    total_count,
    total_ns,
)
from ado.timeline.selection import Selection
from ado.timeline.startup import startup_end

_DIRECTIONS = {"h2d": Kind.H2D, "d2h": Kind.D2H, "d2d": Kind.D2D, "peer": Kind.PEER}


def split_phases(selection: Selection, find_startup: bool = True) -> Phases:
    whole = Breakdown.of(selection)
    end = startup_end(selection) if find_startup else None
    if end is None:
        return Phases(whole, whole)
    return Phases(
        whole, Breakdown.of(selection.between(end, None)), Breakdown.of(selection.between(None, end))
    )


def timeline_profile(phases: Phases, is_whole_trace: bool = True) -> Profile:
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
    if only(whole.kernels, Kind.COLLECTIVE):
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
    if only(whole.kernels, Kind.GRAPH):
        profile.warnings.append(
            "CUDA graphs were traced as a whole: they count as busy time, but their kernels are in no total. "
            "Record with --cuda-graph-trace=node to see them."
        )
    return profile


def summary_profile(summary: Summary) -> Profile:
    kernels = sorted(only(summary.operations, *KERNELS), key=lambda op: -op.total_ns)
    copies = only(summary.operations, *COPIES, Kind.MEMSET)
    profile = _totals(kernels, copies)
    # A summary of kernels says nothing about copies, and the other way round.
    absent = ([] if copies else ["memcpy_us", "memcpy_count"]) + (
        [] if kernels else ["kernel_us", "kernel_count"]
    )
    for name in absent:
        del profile.metrics.values[f"timeline.{name}"], profile.metrics.origins[f"timeline.{name}"]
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


def _totals(work: Sequence[Operation], copies: Sequence[Operation]) -> Profile:
    kernels = only(work, *KERNELS)
    values: dict[str, float | None] = {
        "kernel_count": total_count(kernels),
        "kernel_us": total_ns(kernels) / 1e3,
        "memcpy_count": total_count(only(copies, *COPIES)),
        "memcpy_us": total_ns(only(copies, *COPIES)) / 1e3,
    }
    if total_ns(kernels):
        values["top_kernel_pct"] = 100 * kernels[0].total_ns / total_ns(kernels)
        values["pareto_kernels"] = pareto_count(kernels)
    for name, kind in (("nccl", Kind.COLLECTIVE), ("graph", Kind.GRAPH), ("memset", Kind.MEMSET)):
        if found := only([*work, *copies], kind):
            values[f"{name}_count"], values[f"{name}_us"] = total_count(found), total_ns(found) / 1e3
    for name, kind in _DIRECTIONS.items():
        if found := only(copies, kind):
            values[f"{name}.time_us"] = total_ns(found) / 1e3
            values[f"{name}.bytes"], values[f"{name}.gbps"] = total_bytes(found), gbps(found)
    profile = Profile(launches=[_launch(op) for op in work])
    for name, value in values.items():
        profile.metrics.put(metric(f"timeline.{name}"), value, "measured")
    return profile


def _launch(kernel: Operation) -> LaunchProfile:
    metrics = Metrics()
    metrics.put("timeline.kernel_us", kernel.total_ns / 1e3, "measured")
    metrics.put("launch.count", kernel.count, "measured")
    return LaunchProfile(name=kernel.name, metrics=metrics)

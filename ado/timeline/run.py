"""A timeline or a summary, from whichever reader, as a diagnosed run with its pictures."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from ado.model.kernel_names import base_name
from ado.model.reader import Imported, ImportOptions
from ado.model.record import RunRecord
from ado.system.errors import InputError, unknown
from ado.system.units import format_time
from ado.system.userfile import UserFile
from ado.timeline.breakdown import Phases
from ado.timeline.diagnosis import diagnose_summary, diagnose_timeline
from ado.timeline.model import KERNELS, Operation, Summary, Timeline
from ado.timeline.operations import only, total_ns
from ado.timeline.plots import pareto_chart, timeline_picture
from ado.timeline.profile import split_phases, summary_profile, timeline_profile
from ado.timeline.selection import select
from ado.timeline.tables import summary_tables, timeline_tables

# Every timeline has the same kernel, so that any two can be compared and chained.
KERNEL = "timeline"
_SUFFIXES = (".gz", ".json", ".trace", ".pt", ".nsys-rep", ".qdrep", ".sqlite", ".csv", ".tsv", ".txt")


def import_timeline(
    source: Timeline | Summary, tool: str, files: Sequence[UserFile], options: ImportOptions
) -> Imported:
    try:
        if isinstance(source, Summary):
            imported = summary_run(source, tool, _variant(files), options)
        else:
            imported = timeline_run(phases_of(source, options), tool, _variant(files), options)
    except InputError as error:
        raise files[0].error(str(error)) from None
    if options.keep_report:
        for index, file in enumerate(files):
            imported.files[f"report/{index}/{file.name}" if index else f"report/{file.name}"] = file.path
    return imported


def phases_of(timeline: Timeline, options: ImportOptions) -> Phases:
    """Whoever picks a part of the trace has already said which part matters."""
    return split_phases(select(timeline, options.window_us, options.nvtx), find_startup=not _picked(options))


def timeline_run(phases: Phases, tool: str, variant: str, options: ImportOptions) -> Imported:
    timeline = phases.whole.selection.timeline
    models = dict.fromkeys(gpu.gpu.name for gpu in phases.whole.gpus if gpu.gpu.name)
    record = RunRecord(kernel=KERNEL, variant=variant, runner=tool, device=" + ".join(models) or "unknown")
    record.params = {**_picked(options)}
    record.profile = timeline_profile(phases, is_whole_trace=not _picked(options))
    record.profile.details["tables"] = timeline_tables(phases, options.wants)
    record.profile.details["gpus"] = [
        {"label": gpu.gpu.label, "name": gpu.gpu.name}
        | {
            f"{part}_us": getattr(gpu, part) / 1e3
            for part in (
                "span",
                "busy",
                "compute",
                "collective",
                "exposed_collective",
                "exposed_transfer",
                "idle",
            )
        }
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
    record.profile, record.diagnosis = summary_profile(summary), diagnose_summary(summary)
    record.profile.details["tables"] = summary_tables(summary, options.wants)
    return _with_kernels(
        record, sorted(only(summary.operations, *KERNELS), key=lambda op: -op.total_ns), options
    )


def _with_kernels(record: RunRecord, kernels: Sequence[Operation], options: ImportOptions) -> Imported:
    """`--kernel` narrows the list of kernels. Totals and findings stay those of the whole."""
    record.profile.launches = [launch for launch in record.profile.launches if options.wants(launch.name)]
    if options.kernel is not None and not record.profile.launches:
        raise InputError(unknown("kernel", options.kernel, {base_name(op.name)[:80] for op in kernels}))
    files: dict[str, bytes | Path] = {}
    if total_ns(kernels):
        files["pareto.png"] = pareto_chart(kernels, record.variant)
    return Imported(record, files)


def _picked(options: ImportOptions) -> dict[str, str]:
    picked = {} if options.nvtx is None else {"nvtx": options.nvtx}
    if options.window_us is not None:
        picked["window"] = ":".join("" if us is None else format_time(us) for us in options.window_us)
    return picked


def _variant(files: Sequence[UserFile]) -> str:
    """The file's name, or what the names of several have in common."""
    stems = []
    for file in files:
        stem = file.name
        for suffix in _SUFFIXES:
            stem = stem.removesuffix(suffix) or stem
        stems.append(stem)
    if len(stems) == 1:
        return stems[0]
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))
    prefix = "".join(letters[0] for letters in shared)
    return re.sub(r"[-_. ]*(rank|cuda_gpu)?[-_. \d]*$", "", prefix) or stems[0]

"""Read profilers' files, told apart by content, into runs."""

import importlib
import re
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import cast

from ado.model.reader import Imported, ImportOptions, Reader
from ado.model.record import AuditRecord, RunRecord
from ado.results.archive_format import is_archive
from ado.system.errors import InputError
from ado.system.text import storable
from ado.system.userfile import UserFile

# Modules that follow `Reader`, asked in this order.
READERS: tuple[str, ...] = (
    "ado.importing.timelines",
    "ado.offload.importing",
    "ado.importing.ncu",
)

_NVPROF = re.compile(r"^==\d+== (?:NVPROF is profiling|Profiling result:)", re.MULTILINE)
_PLOTTED_RUNS = 5  # a plot takes longer than all else that is done for a run


def import_files(
    paths: Sequence[Path | str],
    options: ImportOptions,
    audit: str | None = None,
    note: str | None = None,
    force: bool = False,
) -> list[RunRecord]:
    """Log the files' runs, as iterations if an audit is named. A bad file among them means no run at all."""
    if any(map(is_archive, paths)):
        from ado.importing.archive import import_archives

        return import_archives(paths, audit)
    found = read_files(paths, options)
    # MLflow takes seconds to import, which a refusal should not wait for.
    from ado.loop.logbook import Logbook

    if audit is not None:
        _require_one_chain(found, audit, force)
    found[-1].record.hypothesis = note or found[-1].record.hypothesis
    logbook = Logbook()
    by_time = sorted(found, key=lambda run: -(run.record.profile.metrics.get("profile.total_us") or 0))
    plotted = {id(run) for run in by_time[:_PLOTTED_RUNS]}
    name = storable(Path(paths[0]).name) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    grouped = audit is None and len(found) > 1
    with logbook.group(name, "import") if grouped else nullcontext() as parent_id:
        return [
            logbook.add(run.record, run.files, audit, parent_id, force, plots=id(run) in plotted)
            for run in found
        ]


def read_files(paths: Sequence[Path | str], options: ImportOptions) -> list[Imported]:
    files = [UserFile(path) for path in paths]
    readers = [(_reader_of(file), file) for file in files]
    return [
        imported
        for reader, pairs in groupby(readers, key=lambda pair: pair[0])
        for imported in reader.read([file for _, file in pairs], options)
    ]


def read_records(path: Path | str, kernel: str | None = None) -> list[RunRecord]:
    """The runs in one file, diagnosed but not logged."""
    return [imported.record for imported in read_files([path], ImportOptions(kernel=kernel))]


def _require_one_chain(found: Sequence[Imported], audit: str, force: bool) -> None:
    from ado.loop.iterations import require_same_setting

    for source in dict.fromkeys(run.source for run in found if run.source):
        shapes = dict.fromkeys(
            (run.record.kernel, str(run.record.params)) for run in found if run.source == source
        )
        if (count := len(shapes)) > 1:
            names = ", ".join(list(dict.fromkeys(kernel[:40] for kernel, _ in shapes))[:6])
            raise InputError(
                f"{source} holds {count} kernels or launch shapes ({names}), and an iteration is one run; "
                "pick it with --kernel or --top 1, or take all launches as one with --sequence"
            )
    chain = AuditRecord(name=audit, run_id="", iterations=[found[0].record])
    for run in [] if force else found[1:]:
        require_same_setting(chain, run.record)


def _reader_of(file: UserFile) -> Reader:
    for name in READERS:
        reader = cast(Reader, importlib.import_module(name))
        if reader.recognises(file):
            return reader
    if file.path.suffix == ".qdstrm":
        raise file.error("nsys did not finish this recording; convert it with its QdstrmImporter first")
    if _NVPROF.search(file.preview):
        raise file.error("this is nvprof's output, which ado does not read; record with nsys or ncu")
    raise file.error("not a report of Nsight Compute or Nsight Systems, a PyTorch trace or a CPU profile")

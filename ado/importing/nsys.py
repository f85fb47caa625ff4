"""`ado import` of Nsight Systems: its reports, their SQLite exports, and the output of `nsys stats`."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ado.model.reader import Imported, ImportOptions
from ado.system.errors import InputError
from ado.system.userfile import UserFile
from ado.timeline.model import Timeline
from ado.timeline.nsys.database import read_database
from ado.timeline.nsys.sqlite import MAGIC
from ado.timeline.nsys.stats import NO_KERNELS, Stats, combine
from ado.timeline.nsys.stats_tables import has_table
from ado.timeline.nsys.tool import find_nsys

log = logging.getLogger(__name__)

_REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"  # of .nsys-rep and .qdrep alike


def recognises(file: UserFile) -> bool:
    return _is_binary(file) or has_table(file) or NO_KERNELS in file.preview


def read(files: Sequence[UserFile], options: ImportOptions) -> list[Imported]:
    from ado.timeline.run import import_timeline

    runs: list[UserFile | list[Stats]] = []
    for file in files:
        if _is_binary(file):
            runs.append(file)
            continue
        stats = Stats(file, options.decimal)
        if runs and isinstance(last := runs[-1], list) and stats.completes(last):
            last.append(stats)
        else:
            runs.append([stats])
    return [
        import_timeline(combine(run), "nsys", [stats.file for stats in run], options)
        if isinstance(run, list)
        else import_timeline(_read_binary(run), "nsys", [run], options)
        for run in runs
    ]


def _is_binary(file: UserFile) -> bool:
    return file.head.startswith((MAGIC, _REPORT_MAGIC))


def _read_binary(file: UserFile) -> Timeline:
    """An export holds the program's environment variables too, so it lives only in a private folder."""
    with tempfile.TemporaryDirectory(prefix="ado-nsys-") as name:
        folder = Path(name)
        if file.head.startswith(MAGIC):
            return read_database(
                _unpacked(file, folder / "trace.sqlite") if file.gzipped else file.path, file
            )
        try:
            nsys = find_nsys()
        except InputError as error:
            raise file.error(
                f"reading this report takes nsys, but {error}; or import its .sqlite export"
            ) from None
        report = folder / ("report.qdrep" if ".qdrep" in file.path.suffixes else "report.nsys-rep")
        if file.gzipped:
            _unpacked(file, report)
        else:
            report.symlink_to(file.path.resolve())  # nsys goes by the suffix
        log.info("exporting %s with nsys %s", file.path, nsys.version)
        try:
            nsys.export(report, folder / "trace.sqlite")
        except InputError as error:
            raise file.error(str(error)) from None
        return read_database(folder / "trace.sqlite", file)


def _unpacked(file: UserFile, path: Path) -> Path:
    with file.open_binary() as source, path.open("wb") as target:
        while chunk := source.read(1 << 20):
            target.write(chunk)
            if target.tell() > file.max_bytes:
                raise file.error(
                    f"unpacked, the file holds more than the limit of {file.max_bytes / 1e9:g} GB"
                )
    return path

"""`ado import`."""

import argparse
import re

from ado.cli.output import emit_runs

DEFAULT_TOP = 50  # MLflow takes about 50 ms to log a run

_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "ms": 1e3, "s": 1e6}
_TIME = re.compile(r"(\d+\.?\d*|\.\d+) ?(ns|us|µs|ms|s)?", re.ASCII)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a profile, plain or gzipped, an archive from ado export, or another mlruns/",
    )
    parser.add_argument("--audit", metavar="NAME", help="add the files to this audit as iterations, in order")
    parser.add_argument("--note", metavar="TEXT", help="the hypothesis behind the last file")
    parser.add_argument("--force", action="store_true", help="add to an audit although the device differs")
    parser.add_argument(
        "--kernel", metavar="NAME", help="only kernels with this text or pattern in their name"
    )
    parser.add_argument(
        "--keep-report",
        action="store_true",
        help="store the file too; it can hold sources and the environment",
    )
    parser.add_argument(
        "--decimal", choices=["point", "comma"], help="the decimal mark, where a file leaves it open"
    )
    reports = parser.add_argument_group("ncu reports")
    reports.add_argument(
        "--top",
        type=_top,
        default=DEFAULT_TOP,
        metavar="N",
        help=f"only the N kernels and shapes with the most time, or `all` (default: {DEFAULT_TOP})",
    )
    reports.add_argument("--sequence", action="store_true", help="make one run of all launches in a report")
    add_timeline_flags(parser)


def add_timeline_flags(parser: argparse.ArgumentParser) -> None:
    timelines = parser.add_argument_group("timelines")
    timelines.add_argument("--window", type=_window, metavar="START:END", help="such as 1.5s:2s, or 200ms:")
    timelines.add_argument("--nvtx", metavar="NAME", help="only the work launched in ranges of this name")


def execute(args: argparse.Namespace) -> int:
    from ado.importing.files import import_files
    from ado.model.reader import ImportOptions
    from ado.system.errors import InputError

    if not args.files:
        raise InputError("name at least one file (see `ado import --help`)")
    if args.audit is not None and not args.audit.strip():
        raise InputError("--audit needs a name")
    options = ImportOptions(
        kernel=args.kernel,
        window_us=args.window,
        nvtx=args.nvtx,
        keep_report=args.keep_report,
        decimal=None if args.decimal is None else "." if args.decimal == "point" else ",",
        top=args.top,
        sequence=args.sequence,
    )
    emit_runs(import_files(args.files, options, args.audit, args.note, args.force), args)
    # An exported audit may hold a wrong variant, and importing it has still succeeded.
    return 0


def _top(text: str) -> int | None:
    if text == "all":
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is neither a positive number nor `all`")
    return int(text)


def _window(text: str) -> tuple[float | None, float | None]:
    if text.count(":") != 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not START:END, such as 1.5s:2s")
    start, end = (_time(part.strip()) if part.strip() else None for part in text.split(":"))
    if end is not None and end <= (start or 0):
        raise argparse.ArgumentTypeError(f"'{text}' ends before it starts")
    return start, end


def _time(text: str) -> float:
    found = _TIME.fullmatch(text)
    if not found or (found[2] is None and float(found[1]) != 0):
        raise argparse.ArgumentTypeError(f"'{text}' is not a time with a unit (ns, us, ms or s)")
    return float(found[1]) * _MICROSECONDS[found[2] or "s"]

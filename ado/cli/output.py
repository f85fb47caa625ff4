"""What commands print. With `--json`, stdout holds one document and nothing else."""

import argparse
import json
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from ado.model.record import AuditRecord, RunRecord

_reserved: list[TextIO | None] = []  # None once it has its document


@contextmanager
def reserve_stdout() -> Iterator[None]:
    """Remember the real stdout, before a command's own printing is sent to stderr."""
    _reserved.append(sys.stdout)
    try:
        yield
    finally:
        _reserved.pop()


def emit_json(document: Any) -> None:
    """Only a command's first document is printed, so an error after its result leaves that whole."""
    stream, _reserved[-1] = _reserved[-1], None
    if stream:
        print(json.dumps(document, indent=1), file=stream, flush=True)


def emit_runs(records: Sequence["RunRecord"], args: argparse.Namespace) -> int:
    if not args.json:
        from ado.report.terminal import show_runs

        show_runs(records)
    return conclude(records, args)


def conclude(records: Sequence["RunRecord"], args: argparse.Namespace, **more: Any) -> int:
    """Print the JSON or the way into the UI, and return the exit status."""
    if args.json:
        emit_json({"runs": runs_json(records), **more})
    elif hint := ui_hint(records):
        from ado.report.terminal import say

        say(hint, "bold")
    return exit_status(records)


def runs_json(records: Sequence["RunRecord"]) -> list[dict[str, Any]]:
    from ado.loop.history import artifact_paths

    pairs = zip(records, artifact_paths(records), strict=True)
    return [record.to_json() | {"artifacts": paths} for record, paths in pairs]


def ui_hint(records: Sequence["RunRecord"]) -> str:
    return f"To see it in MLflow: {program()} ui" if any(record.run_id for record in records) else ""


def exit_status(records: Sequence["RunRecord"]) -> int:
    return int(any(record.is_failure for record in records))


def audit_json(audit: "AuditRecord") -> dict[str, Any]:
    from ado.report.story import yardstick_ratios

    head = {"audit": audit.name, "run_id": audit.run_id or None, "stop_reason": audit.stop_reason}
    return {**head, "yardsticks": yardstick_ratios(audit)}


def program() -> str:
    """How to call ado again: by its path where it is not on PATH, as after `make`."""
    is_script = Path(sys.argv[0]).name == "ado"
    return shlex.quote(sys.argv[0]) if is_script and shutil.which("ado") is None else "ado"

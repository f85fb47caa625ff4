"""A compiler's log, cut down to the line that a person needs."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ado.system.errors import VariantError

# NVIDIA's front end writes file(12): error, the host's file:12:3: error, and ptxas file, line 12; error.
_DIAGNOSTIC = re.compile(
    r"^(?:ptxas )?(?P<file>.+?)(?:\((?P<a>\d+)\):|:(?P<b>\d+):(?:\d+:)?|, line (?P<c>\d+);) "
    r"(?:catastrophic |fatal )?(?P<kind>error|fatal|warning)(?: #\S+)?\s*: (?P<text>.*)$",
    re.MULTILINE,
)
_UNPLACED = re.compile(r"^.*\b(?:error|fatal)\s*:.*$", re.MULTILINE)


class Diagnostic(NamedTuple):
    file: str
    line: int
    is_error: bool
    text: str

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}: {self.text}"


class CompileError(VariantError):
    """Its text is one line. The compiler's whole log is its note."""

    @property
    def log(self) -> str:
        return "\n".join(getattr(self, "__notes__", []))


def diagnostics(log: str) -> list[Diagnostic]:
    return [
        Diagnostic(m["file"], int(m["a"] or m["b"] or m["c"]), m["kind"] != "warning", m["text"].strip())
        for m in _DIAGNOSTIC.finditer(log)
    ]


def compile_error(log: str, message: str | None = None) -> CompileError:
    error = CompileError(message or _summary(log))
    error.add_note(log)
    return error


def quoted_line(error: Diagnostic, log: str) -> str:
    """The line of source that the compiler prints under a diagnostic."""
    return "".join(log.partition(error.text)[2].split("\n")[1:2])


def _stray_character(error: Diagnostic, log: str) -> str:
    """Code pasted from a page brings no-break spaces and curly quotes, which look right in an editor."""
    stray = (
        re.search(r"[^\x00-\x7f]", quoted_line(error, log)) if error.text == "unrecognized token" else None
    )
    return (
        f": the line holds a {unicodedata.name(stray[0], 'character beyond ASCII').lower()}" if stray else ""
    )


def _summary(log: str) -> str:
    errors = [found for found in diagnostics(log) if found.is_error]
    if errors:
        return (
            str(errors[0])
            + _stray_character(errors[0], log)
            + (f" (and {len(errors) - 1} more)" if len(errors) > 1 else "")
        )
    lines = _UNPLACED.findall(log) or log.strip().splitlines() or ["the compiler failed and said nothing"]
    return " ".join(lines[0].split())

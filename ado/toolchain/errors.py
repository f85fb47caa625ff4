"""A compiler's log, cut down to the line that a person needs."""

import re
import sys
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ado.system.errors import VariantError
from ado.toolchain.toolkit import cuda_major

# NVIDIA's front end writes file(12): error, the host's file:12:3: error, and ptxas file, line 12; error.
_DIAGNOSTIC = re.compile(
    r"^(?:ptxas )?(?P<file>.+?)(?:\((?P<a>\d+)\):|:(?P<b>\d+):(?:\d+:)?|, line (?P<c>\d+);) "
    r"(?:catastrophic |fatal )?(?P<kind>error|fatal|warning)(?: #\S+)?\s*: (?P<text>.*)$",
    re.MULTILINE,
)
_UNPLACED = re.compile(r"^.*\b(?:error|fatal)\s*:.*$", re.MULTILINE)
_NO_HEADER = re.compile(r'open source file "([^"]+)"|([\w./-]+): No such file')
_LIBRARIES = {
    **{name: f"nvidia-{name}" for name in ("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse")},
    **{name: f"nvidia-{name}" for name in ("nccl", "npp", "nvjpeg", "nvshmem")},
    "nvtx|nvToolsExt": "nvidia-nvtx",
}
_ALWAYS_SUFFIXED = ("nvidia-cudnn", "nvidia-nccl", "nvidia-nvshmem")
_ELSEWHERE = {
    "cutlass/|cute/": "clone CUTLASS (NVIDIA/cutlass), and add its include folder to `include_dirs`",
    r"helper_\w+\.h": "clone NVIDIA/cuda-samples, and add its folder Common to `include_dirs`",
    "torch/|ATen/|c10/|pybind11/": "it is for PyTorch's binding: move the kernel to a file without that",
}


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


def header_hint(complaint: str) -> str:
    """How to get the header that the compiler misses, if it is a library's."""
    found = _NO_HEADER.search(complaint)
    header = found[1] or found[2] if found else ""
    for pattern, wheel in _LIBRARIES.items():
        if re.match(pattern, header):
            folders = [path for site in sys.path for path in Path(site).glob("nvidia/*/include")]
            if folder := next((path for path in folders if (path / header).is_file()), None):
                return f"; add {folder} to the variant's `include_dirs`"
            # From CUDA 13 on, only the libraries with releases of their own keep the suffix.
            major = cuda_major() or 12
            has_suffix = major < 13 or wheel in _ALWAYS_SUFFIXED
            package = wheel + f"-cu{major}" * has_suffix
            return f"; `pip install {package}` has it: add that package's include folder to `include_dirs`"
    return next((f"; {hint}" for pattern, hint in _ELSEWHERE.items() if re.match(pattern, header)), "")


def _summary(log: str) -> str:
    errors = [found for found in diagnostics(log) if found.is_error]
    if errors:
        return (
            str(errors[0])
            + _stray_character(errors[0], log)
            + header_hint(errors[0].text)
            + (f" (and {len(errors) - 1} more)" if len(errors) > 1 else "")
        )
    lines = _UNPLACED.findall(log) or log.strip().splitlines() or ["the compiler failed and said nothing"]
    return " ".join(lines[0].split())

"""CUDA C++ to PTX: through NVRTC, or through nvcc when the source holds host code."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ado.toolchain import macros, nvcc, nvrtc
from ado.toolchain.entries import END_FILE, PROBE_FILE, probes, read_probes
from ado.toolchain.errors import CompileError, compile_error, diagnostics
from ado.toolchain.flags import Flags
from ado.toolchain.includes import absolute, without_comments
from ado.toolchain.program import Request
from ado.toolchain.shims import IMPLICIT_HEADERS, IMPLICIT_NAME
from ado.toolchain.toolkit import find_nvcc

_HOST_CODE = re.compile(r"\bint\s+main\s*\(|<<<")
_HOST_ERROR = re.compile(
    r'open source file "(?P<header>[^"]+)"|host functions? (is|are) not allowed|namespace "std" has no member'
    r'|identifier "((cuda|cublas|CUBLAS_)[A-Z]\w*|FILE|stderr|fprintf|exit)" is undefined'
)
_WITHOUT_NVCC = "NVRTC compiles only device code; put nvcc on PATH, or move the kernel to a file of its own"

ToPtx = Callable[[Path, str, Sequence[str], Sequence[Path]], tuple[str, str]]


@dataclass
class Translation:
    ptx: str
    compiler: str
    symbols: dict[str, str] = field(default_factory=dict)  # by entry, where the compiler could tell
    types: dict[str, list[str]] = field(default_factory=dict)  # of the parameters, by symbol
    complaints: dict[str, str] = field(default_factory=dict)  # by entry, where it could not
    warnings: list[str] = field(default_factory=list)


def translate(request: Request, texts: Mapping[Path, str], flags: Flags, folder: Path) -> Translation:
    """`texts` is the source, then its headers. `folder` is for temporary files."""
    unit = _Unit(request, texts, flags, folder)
    try:
        return unit.compile(nvrtc.to_ptx, nvrtc.version(), flags.for_nvrtc)
    except CompileError as error:
        if (cause := _host_code(unit.code, error.log)) is None:
            raise
        if (program := find_nvcc()) is None:
            raise compile_error(
                error.log, f"{unit.source.name} {cause}, and {_WITHOUT_NVCC} ({error})"
            ) from None
    return unit.compile(partial(nvcc.to_ptx, program), nvcc.version_of(program), flags.compiler)


class _Unit:
    """What the compiler is given: the params, the source, and a probe for each entry."""

    def __init__(self, request: Request, texts: Mapping[Path, str], flags: Flags, folder: Path) -> None:
        self.request, self.folder, self.source = request, folder, next(iter(texts))
        self.code = "\n".join(map(without_comments, texts.values()))
        self.late = macros.template_arguments(request.macros, request.entries, self.code)
        self.early = [name for name in request.macros if name not in self.late]
        originals = [absolute(path) for path in (*request.include_dirs, *flags.include_dirs)]
        # The real folders come last, for the headers that only the preprocessor can find.
        self.include_dirs = [*map(self._copy_of, originals), self.source.parent, *originals]
        # Compile copies: compilers read only UTF-8, and an edit in mid-build must not reach the cache.
        for path, text in texts.items():
            self._copy_of(path).parent.mkdir(parents=True, exist_ok=True)
            quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            self._copy_of(path).write_bytes(b'#line 1 "%s"\n%s\n' % (quoted, text.encode()))

    def compile(self, to_ptx: ToPtx, compiler: str, flags: Sequence[str]) -> Translation:
        """Tries again with the headers that nvcc would imply, and without each probe that is refused."""
        entries = self.request.entries
        prelude = ""
        complaints: dict[str, str] = {}
        while True:
            try:
                ptx, log = to_ptx(
                    self._write(prelude, complaints), self.request.arch, flags, self.include_dirs
                )
                break
            except CompileError as error:
                macros.refuse_redefinitions(self.early, error.log)
                first = next((found for found in diagnostics(error.log) if found.is_error), None)
                probed = entries[first.line - 1 : first.line] if first and first.file == PROBE_FILE else ()
                if not prelude and IMPLICIT_NAME.search(error.log):
                    prelude = IMPLICIT_HEADERS
                elif first and probed and probed[0] not in complaints:
                    complaints[probed[0]] = first.text
                else:
                    raise self._explained(error.log) from None
        macros.refuse_redefinitions(self.early, log)
        ptx, symbols, types = read_probes(ptx, entries)
        warnings = [str(found) for found in diagnostics(log) if self._copy_of(Path(found.file)).is_file()]
        return Translation(ptx, compiler, symbols, types, complaints, list(dict.fromkeys(warnings)))

    def _write(self, prelude: str, left_out: Mapping[str, str]) -> Path:
        request, path = self.request, self.folder / "unit.cu"
        parts = [
            prelude,
            macros.definitions(request.macros, self.early),
            f'#include "{self._copy_of(self.source).relative_to(self.folder)}"\n',
            macros.definitions(request.macros, self.late),
            probes(request.entries, left_out),
        ]
        path.write_text("".join(parts), encoding="utf-8")
        return path

    def _explained(self, log: str) -> CompileError:
        first = next((found for found in diagnostics(log) if found.is_error), None)
        if first and first.file == END_FILE:
            return compile_error(log, f"{self.source.name} ends too early: a brace or a semicolon is missing")
        # Errors in the source make its probes fail too, and those are not the user's.
        log = re.split(rf"\n(?:{END_FILE}|{PROBE_FILE})\(", log)[0]
        return compile_error(log, macros.name_clash(self.early, first, log) if first else None)

    def _copy_of(self, path: Path) -> Path:
        return self.folder / "tree" / path.relative_to(path.anchor)


def _host_code(code: str, log: str) -> str | None:
    """Why nvcc might succeed where NVRTC failed."""
    match = _HOST_ERROR.search(log)
    if match and match["header"]:
        missing_local = f'"{match["header"]}"' in code
        return None if missing_local and not find_nvcc() else f"includes <{match['header']}>"
    return "holds host code" if match or _HOST_CODE.search(code) else None

"""nvcc, where it is on PATH: for sources that hold host code, which NVRTC cannot read."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ado.system.errors import InputError
from ado.toolchain.errors import compile_error


def find() -> str | None:
    return shutil.which("nvcc")


def version() -> str | None:
    return version_of(program) if (program := find()) else None


def version_of(program: str) -> str:
    """The name and version of one of the toolkit's programs."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    match = re.search(r", V([\d.]+)", said)
    return f"{Path(program).name} {match[1] if match else 'of unknown version'}"


def to_ptx(unit: Path, arch: str, flags: Sequence[str], include_dirs: Sequence[Path]) -> tuple[str, str]:
    """The PTX and the log."""
    includes = []
    for index, folder in enumerate(include_dirs):
        # nvcc splits a path at its commas and hands it to a shell, so it gets plain names.
        link = unit.with_name(f"include{index}")
        if not link.is_symlink():
            link.symlink_to(folder)
        includes.append(f"-I{link.name}")
    virtual = arch.replace("sm_", "compute_")
    command = ["nvcc", "-ptx", f"-arch={virtual}", "--expt-relaxed-constexpr", *flags, *includes]
    log = run_tool([*command, unit.name, "-o", "unit.ptx"], unit.parent)
    return unit.with_name("unit.ptx").read_text(encoding="utf-8", errors="replace"), log


def run_tool(command: Sequence[str], folder: Path) -> str:
    """The tool's output, in English, since it is parsed."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    log = done.stdout.decode(errors="replace")
    if done.returncode:
        raise compile_error(log)
    return log

"""The toolkit's programs: ptxas makes a cubin of PTX, and nvcc reads host code, which NVRTC cannot."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ado.system.errors import InputError
from ado.system.recording import run_quietly
from ado.toolchain import toolkit
from ado.toolchain.errors import compile_error
from ado.toolchain.program import Resources

_FIGURES = {
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
    "stack_bytes": r"(\d+) bytes stack frame",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
}


def version_of(program: Path) -> str:
    return f"{program.name} {toolkit.release_of(program)}"


def assemblers() -> Iterator[Path]:
    """NVRTC's own ptxas. Then, for newer PTX from a file or from numba, all others that the driver allows."""
    own = toolkit.find_toolkit()
    if own.ptxas is None:
        raise InputError(f"no ptxas was found for NVRTC {own.release}; {toolkit.INSTALL_HINT}")
    yield own.ptxas
    for program in (*toolkit.programs("nvcc"), *toolkit.programs("ptxas")):
        if (release := toolkit.release_of(program)) and toolkit.driver_runs(toolkit.numbers(release)[0]):
            yield program


def to_ptx(
    nvcc: Path, unit: Path, arch: str, flags: Sequence[str], include_dirs: Sequence[Path]
) -> tuple[str, str]:
    """The PTX and the log."""
    includes = []
    for index, folder in enumerate(include_dirs):
        # nvcc splits a path at its commas and hands it to a shell, so it gets plain names.
        link = unit.with_name(f"include{index}")
        if not link.is_symlink():
            link.symlink_to(folder)
        includes.append(f"-I{link.name}")
    virtual = arch.replace("sm_", "compute_")
    command = [str(nvcc), "-ptx", f"-arch={virtual}", "--expt-relaxed-constexpr", *flags, *includes]
    log = _run([*command, unit.name, "-o", "unit.ptx"], unit.parent)
    return unit.with_name("unit.ptx").read_text(encoding="utf-8", errors="replace"), log


def assemble(
    ptx: str, arch: str, symbols: Sequence[str], flags: Sequence[str], folder: Path, tool: Path
) -> tuple[bytes, dict[str, Resources]]:
    """A cubin that holds just these kernels. The tool is the path of a ptxas, or of nvcc, to use its own."""
    (folder / "unit.ptx").write_text(ptx, encoding="ascii", errors="replace")
    options = ["-v", *flags]
    if tool.name == "nvcc":
        command = [str(tool), "-cubin", *(f"-Xptxas={option}" for option in options)]
        command += [f"-Xptxas=--entry={symbol}" for symbol in symbols if "$" not in symbol]
    else:
        command = [str(tool), *options, "--entry=" + ",".join(symbols)]
    log = _run([*command, f"-arch={arch}", "unit.ptx", "-o", "unit.cubin"], folder)
    return (folder / "unit.cubin").read_bytes(), _read_resources(log)


def _read_resources(log: str) -> dict[str, Resources]:
    resources = {}
    for section in log.split("Compiling entry function '")[1:]:
        found = {name: re.search(pattern, section) for name, pattern in _FIGURES.items()}
        figures = {name: int(match[1]) for name, match in found.items() if match}
        resources[section.partition("'")[0]] = Resources(**figures)
    return resources


def _run(command: Sequence[str], folder: Path) -> str:
    """The tool's output, in English, since it is parsed."""
    try:
        done = run_quietly(command, cwd=folder, env={**os.environ, "LC_ALL": "C"})
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise compile_error(done.stdout)
    return done.stdout

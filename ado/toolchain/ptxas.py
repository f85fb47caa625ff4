"""ptxas: PTX to a cubin, and what each kernel uses."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from ado.system.errors import InputError
from ado.toolchain import nvcc
from ado.toolchain.program import Resources

_DEFAULT_TOOLKIT = "/usr/local/cuda"
_FIGURES = {
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
    "stack_bytes": r"(\d+) bytes stack frame",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
}


@cache
def find() -> str:
    """The wheel's, which is of NVRTC's version, or else the toolkit's."""
    try:
        wheel = metadata.distribution("nvidia-cuda-nvcc-cu12")
        return str(wheel.locate_file("nvidia/cuda_nvcc/bin/ptxas"))
    except metadata.PackageNotFoundError:
        from cuda.pathfinder import find_nvidia_binary_utility

        if found := find_nvidia_binary_utility("ptxas"):
            return str(found)
    raise InputError("compiling CUDA needs ptxas: pip install nvidia-cuda-nvcc-cu12")


def find_others() -> list[str]:
    """For PTX that is too new for `find`: nvcc, and the toolkits off PATH, where numba finds its NVVM."""
    roots = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), _DEFAULT_TOOLKIT]
    found = [nvcc.find(), *(shutil.which(Path(root, "bin/ptxas").absolute()) for root in roots)]
    return [str(tool) for tool in found if tool]


def assemble(
    ptx: str, arch: str, symbols: Sequence[str], flags: Sequence[str], folder: Path, tool: str
) -> tuple[bytes, dict[str, Resources]]:
    """A cubin that holds just these kernels. The tool is the path of a ptxas, or of nvcc, to use its own."""
    (folder / "unit.ptx").write_text(ptx, encoding="ascii", errors="replace")
    options = ["-v", *flags]
    if Path(tool).name == "nvcc":
        command = [tool, "-cubin", *(f"-Xptxas={option}" for option in options)]
        command += [f"-Xptxas=--entry={symbol}" for symbol in symbols if "$" not in symbol]
    else:
        command = [tool, *options, "--entry=" + ",".join(symbols)]
    log = nvcc.run_tool([*command, f"-arch={arch}", "unit.ptx", "-o", "unit.cubin"], folder)
    return (folder / "unit.cubin").read_bytes(), read_resources(log)


def read_resources(log: str) -> dict[str, Resources]:
    resources = {}
    for section in log.split("Compiling entry function '")[1:]:
        found = {name: re.search(pattern, section) for name, pattern in _FIGURES.items()}
        figures = {name: int(match[1]) for name, match in found.items() if match}
        resources[section.partition("'")[0]] = Resources(**figures)
    return resources

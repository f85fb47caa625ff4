"""What a run depended on besides its sources: the machine, the versions and the state of git."""

import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ado.model.expr import Value
from ado.model.record import Environment

_PACKAGES = ("ado-kernels", "numpy", "numba", "llvmlite", "cupy-cuda12x", "nvidia-cuda-nvrtc-cu12", "mlflow")


def capture(folder: Path, tools: Mapping[str, str]) -> Environment:
    """`folder` holds the kernel's sources."""
    return Environment(
        host=platform.node(),
        platform=platform.platform(),
        versions={**_versions(), **tools},
        git=_git(folder),
    )


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _git(folder: Path) -> dict[str, Value]:
    """Empty outside a repository. The remote is left out, since its address can hold a token."""
    command = [
        "git",
        "--no-optional-locks",
        "-C",
        str(folder),
        "status",
        "--porcelain=v2",
        "--branch",
        "-uno",
    ]
    try:
        lines = subprocess.run(command, capture_output=True, check=True, timeout=10).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return {}
    headers = dict(
        line.decode(errors="replace").split(" ", 2)[1:] for line in lines if line.startswith(b"# ")
    )
    return {
        "commit": headers.get("branch.oid", ""),
        "branch": headers.get("branch.head", ""),
        "dirty": any(not line.startswith(b"# ") for line in lines),
    }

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
from ado.toolchain.toolkit import cupy_wheels, find_toolkit, release_of

_PACKAGES = ("ado-kernels", "numpy", "numba", "llvmlite", "mlflow")


def capture(folder: Path, tools: Mapping[str, str]) -> Environment:
    """`folder` holds the kernel's sources."""
    return Environment(
        host=platform.node(),
        platform=platform.platform(),
        versions={**_versions(), **(_cuda_versions() if "nvrtc" in tools else {}), **tools},
        git=_git(folder),
    )


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found | cupy_wheels()


def _cuda_versions() -> dict[str, str]:
    """Of the tools that compile, which need not be the only ones installed."""
    toolkit = find_toolkit()
    wheel = {toolkit.wheel: toolkit.release} if toolkit.wheel else {}
    return wheel | ({"ptxas": release_of(toolkit.ptxas)} if toolkit.ptxas else {})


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

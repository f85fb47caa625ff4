"""Find ncu, which is often installed and not on the PATH."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ado.ncu.failures import NcuError

_INSTALL = "install Nsight Compute (in the CUDA toolkit, or conda-forge's nsight-compute), or set ncu.path"
_USUAL_PLACES = ("usr/local/cuda/bin/ncu", "usr/local/cuda-*/bin/ncu", "opt/nvidia/nsight-compute/*/ncu")
_VERSION = re.compile(r"^Version (\d+\.\d+(?:\.\d+)?)", re.MULTILINE)
_VERSION_TIMEOUT_S = 30


def locate(path: str | None = None) -> tuple[Path, str]:
    """The program and its version. `path` is the user's choice: the program, or its folder."""
    if path:
        chosen = Path(path).expanduser()
        found = shutil.which(chosen / "ncu" if chosen.is_dir() else chosen)
        if found is None:
            raise NcuError(f"ncu.path names no program: {path}", "correct it or leave it unset", True)
        return Path(found).absolute(), _version(Path(found).absolute())
    # Another tool, npm-check-updates, also calls itself ncu.
    failure = NcuError("ncu is not installed", _INSTALL, True)
    for candidate in _candidates():
        try:
            return candidate, _version(candidate)
        except NcuError as error:
            failure = error
    raise failure


def _candidates() -> Iterator[Path]:
    prefixes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")))
    folders = [*map(Path, os.get_exec_path()), *(Path(prefix, "bin") for prefix in prefixes)]
    places = [folder / "ncu" for folder in folders]
    for pattern in _USUAL_PLACES:
        places += sorted(Path("/").glob(pattern), key=_numbers_in, reverse=True)
    return (place.absolute() for place in dict.fromkeys(places) if shutil.which(place.absolute()))


def _numbers_in(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(path))]


def _version(program: Path) -> str:
    try:
        result = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_VERSION_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NcuError(f"{program} does not start ({error})", _INSTALL, True) from None
    if not (found := _VERSION.search(result.stdout)):
        raise NcuError(f"{program} is not a working Nsight Compute", _INSTALL, True)
    return found[1]

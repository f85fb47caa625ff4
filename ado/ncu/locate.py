"""Find ncu, which is often installed and not on the PATH."""

import re
import shutil
from pathlib import Path

from ado.ncu.failures import NcuError
from ado.toolchain.toolkit import ask_version, programs

_INSTALL = "install Nsight Compute (in the CUDA toolkit, or conda-forge's nsight-compute), or set ncu.path"
_VERSION = re.compile(r"^Version (\d+\.\d+(?:\.\d+)?)", re.MULTILINE)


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
    for candidate in programs("ncu"):
        try:
            return candidate, _version(candidate)
        except NcuError as error:
            failure = error
    raise failure


def _version(program: Path) -> str:
    if not (found := _VERSION.search(ask_version(program))):
        raise NcuError(f"{program} is not a working Nsight Compute", _INSTALL, True)
    return found[1]

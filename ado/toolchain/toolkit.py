"""Find NVIDIA's tools among wheels, conda and toolkits, so that they agree with each other and the driver.

PyTorch may put CUDA 13's wheels beside CUDA 12's. `cuda.pathfinder` then takes the newest of each file on
its own, which pairs NVRTC 13 with a ptxas that refuses its PTX.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path

from ado.system.errors import InputError
from ado.system.recording import run_quietly

INSTALL_HINT = "install ado's dependencies as docs/install.md says"

_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_USUAL_PLACES = ("usr/local/cuda", "usr/local/cuda-*", "opt/nvidia")
# One file of each package of headers: the runtime's, the compiler's, and CCCL's two folders.
_HEADERS = ("cuda_fp16.h", "crt/mma.h", "cuda/std/version", "nv/target")
# Nsight Compute holds an nsys of its own.
_PROGRAM_FOLDERS = (
    "bin",
    "nsight-systems*/bin",
    "nsight-systems*/*/bin",
    "nsight-compute*",
    "nsight-compute*/*",
    "nsight-compute*/host/target-linux-*",
    "nsight-compute*/*/host/target-linux-*",
    "host/target-linux-*",
)
_VERSION_TIMEOUT_S = 60


@dataclass(frozen=True)
class Toolkit:
    """An NVRTC, with a ptxas and headers of its major version."""

    release: str  # NVRTC's, as in 12.9.86
    nvrtc: Path
    wheel: str | None  # that holds this NVRTC
    ptxas: Path | None
    headers: dict[str, Path]  # the folder of each of _HEADERS that was found

    @property
    def major(self) -> int:
        return numbers(self.release)[0]

    @property
    def include_dirs(self) -> list[Path]:
        return list(dict.fromkeys(self.headers.values()))

    @property
    def lacking(self) -> list[str]:
        return [*([] if self.ptxas else ["ptxas"]), *(f"<{n}>" for n in _HEADERS if n not in self.headers)]

    def fingerprint(self) -> list[object]:
        """Changes when any part is replaced, also by an upgrade in place."""
        files = [self.nvrtc, self.ptxas, *(folder / name for name, folder in self.headers.items())]
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file]
        return [*stamps, self.ptxas and release_of(self.ptxas)]  # it may be a wrapper script


@dataclass(frozen=True)
class _Installation:
    """A toolkit, a conda environment, or the wheels of one major version."""

    folders: tuple[Path, ...]
    major: int | None

    def glob(self, *patterns: str) -> Iterator[Path]:
        """The newest first, where a name holds a version."""
        for folder in self.folders:
            for pattern in patterns:
                yield from sorted(folder.glob(pattern), key=numbers, reverse=True)

    def library(self, name: str) -> Path | None:
        return next(self.glob(f"lib64/{name}", f"lib/{name}", f"lib/*-linux-gnu/{name}"), None)


@cache
def find_toolkit() -> Toolkit:
    """One that the driver can run, of CuPy's major version where there is a choice. Loads no NVRTC."""
    installations = _installations()
    found = [(place, path) for place in installations if (path := place.library("libnvrtc.so.[0-9][0-9]"))]
    found.sort(key=lambda pair: _preference(numbers(pair[1].name)[0]))
    toolkits = []
    for place, path in found:
        toolkits.append(_around(path, [place, *installations]))
        if toolkits[-1].ptxas and driver_runs(toolkits[-1].major):
            return toolkits[-1]
    if toolkits:
        return toolkits[0]
    fix = INSTALL_HINT if sys.platform == "linux" else "NVIDIA ships it only for Linux"
    raise InputError(f"compiling CUDA needs NVRTC, which was not found; {fix}")


def cuda_major() -> int | None:
    """CuPy's, or else NVRTC's."""
    with suppress(InputError):
        return _cupy_major() or find_toolkit().major
    return None


def find_nvcc() -> Path | None:
    """For host code. The user's choice on PATH, unless the driver cannot run what it builds."""
    on_path = shutil.which("nvcc")

    def preference(path: Path) -> tuple[bool, bool, bool]:
        major = numbers(release_of(path))[0]
        return not driver_runs(major), str(path) != on_path, major != cuda_major()

    return min(filter(release_of, programs("nvcc")), key=preference, default=None)


def programs(name: str) -> list[Path]:
    """Every program of that name, those on PATH first."""
    paths = [Path(folder, name) for folder in os.get_exec_path()]
    for place in sorted(_installations(), key=lambda place: not driver_runs(place.major or 0)):
        paths += place.glob(*(f"{folder}/{name}" for folder in _PROGRAM_FOLDERS))
    return [path for path in dict.fromkeys(map(Path.absolute, paths)) if shutil.which(path)]


def cupti_library(major: int) -> Path | None:
    return _library(f"libcupti.so.{major}")


def load_for_cupy() -> None:
    """Call this before CuPy compiles anything, in a process that will use the GPU.

    CuPy takes the libraries that are loaded already, and otherwise the newest: perhaps an NVRTC that the
    driver cannot run, or a cuBLAS that CuPy was not linked against.
    """
    toolkit = find_toolkit()
    if not driver_runs(toolkit.major):
        raise InputError(too_new(toolkit))
    load_nvrtc()
    major = _cupy_major()
    if major and _library(f"libcublas.so.{major + 1}") and (own := _library(f"libcublas.so.{major}")):
        ctypes.CDLL(str(own))


@cache
def load_nvrtc() -> ctypes.CDLL:
    toolkit = find_toolkit()
    builtins = "libnvrtc-builtins.so.{}.{}".format(*numbers(toolkit.release))
    try:
        # NVRTC opens this by its bare name, and not every release looks beside itself.
        ctypes.CDLL(str(toolkit.nvrtc.with_name(builtins)))
        return ctypes.CDLL(str(toolkit.nvrtc))
    except OSError as error:
        raise InputError(f"compiling CUDA needs NVRTC, which cannot be loaded: {error}") from None


def too_new(toolkit: Toolkit) -> str:
    return (
        f"the driver runs CUDA {driver_major()} at most, and NVRTC is {toolkit.release}; "
        f"update the driver, or install ado's dependencies for CUDA {driver_major()} (docs/install.md)"
    )


def driver_runs(major: int) -> bool:
    """Within a major version, a driver runs the cubins of later releases too."""
    return major <= (driver_major() or major)


@cache
def driver_major() -> int | None:
    """The newest CUDA that the driver runs, or None without one. Asking does not initialise CUDA."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


@cache
def cupy_wheels() -> dict[str, str]:
    """The version of what `import cupy` loads, by its wheel's name. Two would overwrite each other."""
    spec = util.find_spec("cupy")
    return _wheels(Path(spec.origin).parent.parent, "cupy*") if spec and spec.origin else {}


def ask_version(program: Path) -> str:
    """What it prints for --version, or nothing if it does not start."""
    try:
        return run_quietly([str(program), "--version"], _VERSION_TIMEOUT_S).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


@cache
def release_of(program: Path) -> str:
    """Of nvcc or ptxas, as in 12.9.86. Empty if it does not work."""
    match = re.search(r", V(\d[\d.]+)", ask_version(program))
    return match[1] if match else ""


def numbers(text: object) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(text))]


def _preference(major: int) -> tuple[bool, bool]:
    return not driver_runs(major), major != _cupy_major()


def _cupy_major() -> int | None:
    return next((number for name in cupy_wheels() for number in numbers(name)), None)


def _library(name: str) -> Path | None:
    return next(filter(None, (place.library(name) for place in _installations())), None)


def _around(nvrtc: Path, installations: list[_Installation]) -> Toolkit:
    """The other parts come from the first installations that have them."""
    wheel, release = _nvrtc_release(nvrtc)
    major, *_ = wanted = numbers(release)[:2]
    headers: dict[str, Path] = {}
    for place in installations:
        for folder in place.glob("include", "include/cccl") if place.major == major else ():
            headers |= {n: folder for n in _HEADERS if n not in headers and (folder / n).is_file()}
    candidates = [path for place in installations for path in place.glob("bin/ptxas")] + programs("ptxas")
    # A ptxas reads the PTX of its own release and of earlier ones.
    ptxas = next((path for path in candidates if wanted <= numbers(release_of(path)) < [major + 1]), None)
    return Toolkit(release, nvrtc, wheel, ptxas, headers)


def _nvrtc_release(nvrtc: Path) -> tuple[str | None, str]:
    """Its wheel, and its version: the library itself tells only two of the three numbers."""
    major = numbers(nvrtc.name)[0]
    for name, version in _wheels(nvrtc.parent.parent.parent.parent, "nvidia_cuda_nvrtc*").items():
        if numbers(version)[0] == major:
            return name, version
    names = [nvrtc.resolve().name, *(p.name for p in nvrtc.parent.glob(f"libnvrtc-builtins.so.{major}.*"))]
    versions = [*map(numbers, names), [major, 0]]
    return None, ".".join(str(number) for number in max(versions, key=len))


def _wheels(site: Path, pattern: str) -> dict[str, str]:
    found = map(metadata.PathDistribution, sorted(site.glob(f"{pattern}.dist-info")))
    return {wheel.name: wheel.version for wheel in found}


def _installations() -> list[_Installation]:
    """Wheels first, since they were installed for this very Python."""
    found = []
    for site in (Path(folder, "nvidia").absolute() for folder in sys.path):
        # CUDA 12's wheels have a folder each, and later ones share one.
        split = sorted([*site.glob("cuda_*"), *site.glob("cublas")])
        found += [_Installation(tuple(split), 12)] if split else []
        found += [_Installation((folder,), numbers(folder.name)[0]) for folder in site.glob("cu[0-9][0-9]")]
    for root in dict.fromkeys(root.resolve() for root in _roots()):
        folders = (root, *root.glob("targets/*"), *root.glob("extras/CUPTI"))
        found.append(_Installation(folders, _headers_major(folders)))
    return found


def _roots() -> Iterator[Path]:
    yield from map(Path, filter(None, map(os.environ.get, _VARIABLES)))
    yield Path(sys.prefix)  # a conda environment need not be activated
    for program in map(Path, filter(None, map(shutil.which, ("nvcc", "ncu")))):
        yield from (program.resolve().parent, program.resolve().parent.parent, program.parent.parent)
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), key=numbers, reverse=True)


def _headers_major(folders: Iterable[Path]) -> int | None:
    for header in (path for folder in folders for path in folder.glob("include/cuda_runtime_api.h")):
        if match := re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header.read_bytes()):
            return int(match[1]) // 1000
    return None

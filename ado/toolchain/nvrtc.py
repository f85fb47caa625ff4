"""NVRTC: CUDA C++ to PTX, with no host compiler."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ado.hardware.architectures import capability
from ado.system.errors import InputError
from ado.toolchain.errors import compile_error
from ado.toolchain.shims import shim_headers

# By pathfinder's name for them: the wheel, and the folder in it.
_HEADERS = {
    "cudart": ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/include"),
    "cccl": ("nvidia-cuda-cccl-cu12", "nvidia/cuda_cccl/include"),
    "nvcc": ("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/include"),
}


def version() -> str:
    return f"NVRTC {release()}"


@cache
def release() -> str:
    """From the wheel where there is one, so that a cache hit need not load the library."""
    try:
        return metadata.version("nvidia-cuda-nvrtc-cu12")
    except metadata.PackageNotFoundError:
        _, major, minor = _library().nvrtcVersion()
        return f"{major}.{minor}"


def supported_archs() -> list[int]:
    return list(_library().nvrtcGetSupportedArchs()[1])


def to_ptx(unit: Path, arch: str, flags: Sequence[str], include_dirs: Sequence[Path]) -> tuple[str, str]:
    """The PTX and the log."""
    nvrtc = _library()
    if capability(arch) not in (known := supported_archs()):
        listed = ", ".join(f"sm_{number}" for number in known)
        raise InputError(f"{version()} cannot compile for {arch}; it knows {listed}")
    options = [f"-arch={arch.replace('sm_', 'compute_')}", "-default-device", "--device-int128", *flags]
    options += [f"-I{folder}" for folder in (unit.parent, *include_dirs, *_cuda_headers())]
    if tuple(nvrtc.nvrtcVersion()[1:]) >= (12, 9):
        # NVRTC's own cache initialises CUDA, which a process that only compiles must not do.
        options.append("--no-cache")
    shims = shim_headers()
    bodies, names = [text.encode() for text in shims.values()], [name.encode() for name in shims]
    _, program = nvrtc.nvrtcCreateProgram(unit.read_bytes(), unit.name.encode(), len(shims), bodies, names)
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [os.fsencode(o) for o in options])
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise compile_error(log or status.name)
        return _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(program: Any, get_size: Any, get: Any) -> str:
    buffer = bytearray(get_size(program)[1])
    get(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        if sys.platform != "linux":
            cause = "ado installs it only on Linux"
        raise InputError(f"compiling CUDA needs NVRTC, which cannot be loaded: {cause}") from None
    return nvrtc


@cache
def _cuda_headers() -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_header_folder, _HEADERS))))


def _header_folder(name: str) -> str | None:
    """The wheel's first: pathfinder would prefer CUDA 13's, which PyTorch may have installed beside it."""
    wheel, folder = _HEADERS[name]
    try:
        return str(metadata.distribution(wheel).locate_file(folder))
    except metadata.PackageNotFoundError:
        from cuda.pathfinder import find_nvidia_header_directory

        return find_nvidia_header_directory(name)

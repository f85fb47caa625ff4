"""NVRTC: CUDA C++ to PTX, with no host compiler.

It is called through ctypes, since cuda-bindings cannot be told which of two installed NVRTCs to load.
"""

import ctypes
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ado.hardware.architectures import capability
from ado.system.errors import InputError
from ado.toolchain.errors import compile_error
from ado.toolchain.shims import shim_headers
from ado.toolchain.toolkit import find_toolkit, load_nvrtc, numbers


def version() -> str:
    return f"NVRTC {release()}"


def release() -> str:
    return find_toolkit().release


def supported_archs() -> list[int]:
    count = ctypes.c_int()
    load_nvrtc().nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    load_nvrtc().nvrtcGetSupportedArchs(archs)
    return list(archs)


def to_ptx(unit: Path, arch: str, flags: Sequence[str], include_dirs: Sequence[Path]) -> tuple[str, str]:
    """The PTX and the log."""
    nvrtc = load_nvrtc()
    if capability(arch) not in (known := supported_archs()):
        listed = ", ".join(f"sm_{number}" for number in known)
        raise InputError(f"{version()} cannot compile for {arch}; it knows {listed}")
    options = [f"-arch={arch.replace('sm_', 'compute_')}", "-default-device", "--device-int128", *flags]
    options += [f"-I{folder}" for folder in (unit.parent, *include_dirs, *find_toolkit().include_dirs)]
    if numbers(release()) >= [12, 9]:
        # NVRTC's own cache initialises CUDA, which a process that only compiles must not do.
        options.append("--no-cache")
    shims, program = shim_headers(), ctypes.c_void_p()
    headers = len(shims), _strings(shims.values()), _strings(shims)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), unit.read_bytes(), unit.name.encode(), *headers)
    try:
        status = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
        log = _text(program, "nvrtcGetProgramLog")
        if status:
            nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
            raise compile_error(log or nvrtc.nvrtcGetErrorString(status).decode())
        return _text(program, "nvrtcGetPTX"), log
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _strings(texts: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    encoded = list(map(os.fsencode, texts))
    return (ctypes.c_char_p * len(encoded))(*encoded)


def _text(program: ctypes.c_void_p, getter: str) -> str:
    size = ctypes.c_size_t()
    load_nvrtc()[f"{getter}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    load_nvrtc()[getter](program, buffer)
    return buffer.value.decode(errors="replace")

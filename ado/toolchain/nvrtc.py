"""NVRTC: CUDA C++ to PTX, with no host compiler.

It is called through ctypes, since cuda-bindings cannot be told which of two installed NVRTCs to load.
"""

import ctypes
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ado.hardware.architectures import capability
from ado.system.errors import InputError
from ado.toolchain.errors import compile_error
from ado.toolchain.toolkit import find_toolkit, load_nvrtc, numbers

# Code written for nvcc often uses these with no #include, since nvcc's own headers bring them in.
IMPLICIT_NAME = re.compile(
    r'identifier "(u?int(\d+|ptr)_t|u(int|short|long)|INFINITY|NAN|M_[A-Z\d_]+|(FLT|DBL|U?INT\d*)_M(AX|IN))"'
)
IMPLICIT_HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("float", "limits", "math", "stdint", "stdlib")
)

_AS_STD = "namespace std { using namespace ::cuda::std; }\n"

_MATH = """
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef HUGE_VALF
#define HUGE_VALF INFINITY
#endif
#ifndef HUGE_VAL
#define HUGE_VAL ((double)INFINITY)
#endif
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
"""
_FLOAT = """
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define FLT_MANT_DIG 24
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#define DBL_MANT_DIG 53
"""
_SHORT_NAMES = "typedef unsigned short ushort; typedef unsigned int uint; typedef unsigned long ulong;\n"
_MATH_FUNCTIONS = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs "
    "floor fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma log log10 log1p log2 lrint "
    "lround nearbyint pow remainder rint round signbit sin sinh sqrt tan tanh tgamma trunc"
)
_LIBCUDACXX = ("array", "cstddef", "cstdint", "limits", "tuple", "type_traits", "utility")
_C_NAMES = ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")
# nvcc includes these by itself, and NVRTC has their device side built in.
_BUILT_IN = ("cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h", "device_functions.h")
# Kernels' headers often include these for the host's benchmark. Device code gets only their number types.
_HOST_LIBRARIES = ("cublas_v2.h", "cublasLt.h", "cuda_profiler_api.h")
_NUMBER_TYPES = "#include <cuComplex.h>\n#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"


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


def _using(names: str) -> str:
    return "namespace std { " + " ".join(f"using ::{name};" for name in names.split()) + " }\n"


def shim_headers() -> dict[str, str]:
    """NVRTC has no standard headers. These give device code what the real ones do, from libcu++."""
    headers = {name: f"#include <cuda/std/{name}>\n{_AS_STD}" for name in _LIBCUDACXX}
    headers |= {
        "algorithm": f"#include <cuda/std/__algorithm_>\n{_AS_STD}",
        "cassert": "",
        "cfloat": _FLOAT,
        "climits": "#include <cuda/std/climits>\n",
        "cmath": _MATH + _using(_MATH_FUNCTIONS),
        "cstdio": _using("printf size_t"),
        "cstdlib": _SHORT_NAMES + _using("abs free malloc size_t"),
        "cstring": _using("memcpy memset size_t"),
    }
    headers |= {f"{name}.h": f"#include <c{name}>\n" for name in _C_NAMES}
    headers |= dict.fromkeys(_BUILT_IN, "#include <cmath>\n#include <cstdlib>\n")
    headers |= dict.fromkeys(_HOST_LIBRARIES, _NUMBER_TYPES)
    return {name: f"#pragma once\n{text}" for name, text in headers.items()}

"""The element types that an argument may have."""

from types import ModuleType
from typing import Literal

import numpy as np

DType = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2",
    "int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8", "bool",
]  # fmt: skip


def numpy_dtype(name: str) -> np.dtype:
    return np.dtype(getattr(_library(name), name))


def is_float(name: str) -> bool:
    return "float" in name


def plain_dtype(value: object) -> DType:
    """In which a launch gets one of Python's own numbers."""
    if isinstance(value, int):
        return "bool" if isinstance(value, bool) else "int32" if -(2**31) <= value < 2**31 else "int64"
    return "float32"


def epsilon(name: str) -> float:
    """The gap between 1 and the next value; 0 for the exact types."""
    return float(_library(name).finfo(numpy_dtype(name)).eps) if is_float(name) else 0.0


def largest_value(name: str) -> float:
    return float(_library(name).finfo(numpy_dtype(name)).max)


def _library(name: str) -> ModuleType:
    """ml_dtypes takes most of a second to import, so that waits for a type that NumPy lacks."""
    if hasattr(np, name):
        return np
    import ml_dtypes

    return ml_dtypes

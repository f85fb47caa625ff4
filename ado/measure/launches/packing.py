"""Arguments as the bytes that a kernel's parameters hold."""

from collections.abc import Mapping

import numpy as np

from ado.model.dtypes import numpy_dtype
from ado.model.job import Scalar, Struct

# A `str` is a pointer to the buffer of that name.
Passed = str | Scalar | Struct


def pack(value: Passed, addresses: Mapping[str, int], align: int = 1) -> bytes:
    """`align` is that of a struct which asks for more than its members do."""
    if isinstance(value, str):
        return np.uint64(addresses[value]).tobytes()
    if isinstance(value, Scalar):
        return np.array(value.value, numpy_dtype(value.dtype)).tobytes()
    packed = b""
    for member in value.fields.values():
        raw = pack(member, addresses)
        packed = _padded(packed, len(raw)) + raw
        align = max(align, len(raw))
    return _padded(packed, align)


def pointers(value: Passed) -> list[str]:
    members = value.fields.values() if isinstance(value, Struct) else [value]
    return [member for member in members if isinstance(member, str)]


def size_of(value: Passed, align: int = 1) -> int:
    return len(pack(value, dict.fromkeys(pointers(value), 0), align))


def _padded(raw: bytes, multiple: int) -> bytes:
    return raw + bytes(-len(raw) % multiple)

"""Between a library's arrays and ado's raw ones: NumPy's on the host, and `harness.Array` on a GPU."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ado.model.dtypes import numpy_dtype
from ado.model.spec import Library

Raw = Any

_CLASSES: dict[Library, str] = {"numpy": "ndarray", "torch": "Tensor", "cupy": "ndarray"}
_HOST_TYPES = (1, 3)  # DLPack's, for plain and for pinned memory


def library_of(value: object) -> Library | None:
    """It imports nothing: where a library is not loaded, no array is its."""
    for library, name in _CLASSES.items():
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def dtype_of(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def is_on_gpu(value: Any) -> bool:
    if library_of(value) == "torch":
        return bool(value.is_cuda)
    if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
        return value.__dlpack_device__()[0] not in _HOST_TYPES
    return hasattr(value, "__cuda_array_interface__")


def as_raw(value: Any) -> Raw:
    """A view, of any library's array."""
    if is_on_gpu(value):
        return _device_array().view_of(value)
    if library_of(value) != "torch":
        return np.asarray(value)
    tensor, dtype = value.detach(), dtype_of(value)
    if hasattr(np, dtype):
        return tensor.numpy(force=True)
    bits = getattr(sys.modules["torch"], "int16" if tensor.itemsize == 2 else "uint8")
    return tensor.view(bits).numpy().view(numpy_dtype(dtype))


def dense_copy(array: Any) -> Raw:
    if library_of(array) == "torch":
        return as_raw(array.detach().clone(memory_format=sys.modules["torch"].contiguous_format))
    return as_raw(array.copy(order="C"))


def on_host(raw: Raw) -> np.ndarray:
    return raw if isinstance(raw, np.ndarray) else raw.download()


def on_device(raw: Raw) -> Raw:
    return _device_array().upload(raw) if isinstance(raw, np.ndarray) else raw


def for_library(raw: Raw, library: Library | None) -> Any:
    """A view of a dense array: PyTorch's, or else NumPy's on the host and CuPy's on a GPU."""
    is_numpy = isinstance(raw, np.ndarray)
    if library != "torch":
        return raw if is_numpy else raw.for_cupy()
    import torch

    # As bytes, since neither NumPy nor DLPack has all the dtypes. The detached tensor is a view of none.
    flat = (
        torch.from_numpy(raw.reshape(-1).view(np.uint8))
        if is_numpy
        else torch.from_dlpack(raw.for_cupy(True))
    )
    return flat.view(getattr(torch, raw.dtype.name)).view(raw.shape).detach()


def memory_order(array: Any) -> tuple[int, ...] | None:
    """Its axes from the outermost in memory, as of a transposed matrix. None for the usual order."""
    strides = array.stride() if library_of(array) == "torch" else array.strides
    # An axis of one element, or one that is broadcast, has no place of its own.
    placed = [axis for axis, extent in enumerate(array.shape) if extent > 1 and strides[axis]]
    ranked = iter(sorted(placed, key=lambda axis: -abs(strides[axis])))
    order = tuple(next(ranked) if axis in placed else axis for axis in range(len(strides)))
    return None if order == tuple(range(len(order))) else order


def permuted(array: Any, axes: Sequence[int] | None) -> Any:
    if axes is None:
        return array
    axes = tuple(map(int, axes))
    return array.permute(axes) if library_of(array) == "torch" else array.transpose(axes)


def _device_array() -> Any:
    from ado.measure.cuda.harness import Array  # it imports CuPy

    return Array

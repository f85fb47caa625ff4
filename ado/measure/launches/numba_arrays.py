"""How a numba.cuda kernel takes its arguments: an array is spread over several parameters."""

import math

from ado.measure.launches.packing import Passed
from ado.measure.launches.signatures import passed_values
from ado.model.dtypes import numpy_dtype
from ado.model.job import Buffer, Job, Launch, Scalar, Struct
from ado.system.errors import InputError


def numba_signature(job: Job, launch: Launch) -> tuple[tuple[str, int | None], ...]:
    """Each argument's dtype, and its rank if it is an array."""
    signature: list[tuple[str, int | None]] = []
    for value in passed_values(job, launch):
        if isinstance(value, Struct):
            raise InputError(f"{launch.entry} is a numba kernel, which cannot take a struct")
        if isinstance(value, str):
            signature.append((job.buffers[value].dtype, len(job.buffers[value].shape)))
        else:
            signature.append((value.dtype, None))
    return tuple(signature)


def numba_values(job: Job, launch: Launch) -> list[Passed]:
    values: list[Passed] = []
    for value in passed_values(job, launch):
        values += _spread(value, job.buffers[value]) if isinstance(value, str) else [value]
    return values


def _spread(name: str, buffer: Buffer) -> list[Passed]:
    """Two owners that device code never looks at, the length, the item size, the data, shape and strides."""
    shape, itemsize = buffer.shape, numpy_dtype(buffer.dtype).itemsize
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    head = [Scalar(dtype="int64", value=number) for number in (0, 0, math.prod(shape), itemsize)]
    return [*head, name, *(Scalar(dtype="int64", value=number) for number in (*shape, *strides))]

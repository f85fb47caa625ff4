"""Check the built-in CPU variants, in a process of its own: numba's target is fixed at import.

Prints the lanes of a vector register, then a line for each variant that passed.
"""

import ctypes
import mmap
import sys

import numpy as np
from support.jobs import builtin_spec
from support.ladders import AWKWARD, LARGE

from ado.measure.checking import Checker, require_inputs_intact
from ado.measure.cpu import simd
from ado.measure.data import FIRST, Conversion, Inputs
from ado.measure.python.calls import Variant
from ado.model.resolve import resolve


def guarded(array):
    """A copy that ends at a forbidden page, so that a vector which runs over crashes the process."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = raw[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check(job):
    draw, conversion = Inputs(job, 1).draw(FIRST), Conversion(job, 1)
    arrays = {name: guarded(array) for name, array in conversion.buffers(draw).items()}
    variant = Variant(job, 1)
    returned = variant.bind(arrays)()
    if returned is not None:
        for name, value in variant.results(returned).items():
            arrays[name][...] = value
    require_inputs_intact(job, arrays, conversion.initial(draw))
    Checker(job, None).check(arrays, draw)


def main(wanted):
    print(simd.LANES)
    for kernel, sizes in AWKWARD.items():
        spec = builtin_spec(kernel)
        for name, variant in spec.variants.items():
            if variant.cpu and (not wanted or name in wanted):
                for size in sizes + LARGE.get(kernel, []):
                    check(resolve(spec, name, "cpu", size))
                print(f"{kernel}.{name}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

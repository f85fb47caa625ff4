"""The instruction set, a family to a file. Importing a family registers its decoders.

To add an instruction, write its handler and its `@instruction` decoder in the file of its family.
"""

from ado.emulator.instructions import (  # noqa: F401
    async_copy,
    atomic,
    barrier,
    bits,
    calls,
    compare,
    control,
    convert,
    floating,
    half,
    integer,
    load_store,
    matrix_moves,
    mbarrier,
    mma,
    moves,
    warp,
    wmma,
)
from ado.emulator.instructions.calls import begin_kernel

__all__ = ["begin_kernel"]

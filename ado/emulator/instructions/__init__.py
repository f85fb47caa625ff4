"""The instruction set, a family to a file. Importing a family registers its decoders.

To add an instruction, write its handler and its `@instruction` decoder in the file of its family.
"""

from ado.emulator.instructions import (  # noqa: F401
    async_copy,
    atomic,
    barrier,
    bits,
    bulk_copy,
    calls,
    cluster,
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
    wgmma,
    wmma,
)
from ado.emulator.instructions.bulk_copy import finish_stores
from ado.emulator.instructions.calls import begin_kernel
from ado.emulator.instructions.wgmma import guard_registers

__all__ = ["begin_kernel", "finish_stores", "guard_registers"]

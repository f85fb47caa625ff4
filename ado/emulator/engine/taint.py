"""Follows data read from unwritten shared memory or an absent lane, to report it only where it matters.

Valid kernels read such data and drop it: padding, the tail of a tile, a load that the compiler hoisted.
It is a bug once it reaches global memory, an address or a branch. Until a block reads some, this is off.
A register's taint is a mask of lanes, and above that the origin: the pc of the read.
"""

from ado.emulator.engine.intrinsics import as_block, as_warp, fill_bytes, i64, lowest_bit, true_lanes
from ado.emulator.engine.lanes import fail, offset_of, operand, warp_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    BY_HANDLER,
    NO_ACCESS,
    NO_GUARD,
    SELECTS,
    SLOT_BYTES,
    SUSPECTED,
    TRUE_ABSORBS,
    UNWRITTEN,
    WARP_SIZE,
    ZERO_ABSORBS,
    Instruction,
    Machine,
)

FROM_COPY = 1 << 20  # In an origin: a cp.async was still to write the data.


@inline
def _taint_at(m: Machine, offset: int) -> int:
    return i64(as_warp(m.warp).taints)[offset // SLOT_BYTES] if offset >= 0 else 0


@inline
def taint_of(m: Machine, ins: Instruction, index: int) -> int:
    return _taint_at(m, offset_of(ins, index))


@jit
def set_taint(m: Machine, ins: Instruction, index: int, mask: int, taint: int) -> None:
    if offset_of(ins, index) >= 0:
        taints, slot = i64(as_warp(m.warp).taints), offset_of(ins, index) // SLOT_BYTES
        origin = (taint if taint & mask else taints[slot]) & ~ALL_LANES
        taints[slot] = origin | (taints[slot] & ALL_LANES & ~mask) | (taint & mask)


@inline
def combined(a: int, b: int) -> int:
    return a | (b & ALL_LANES) if a & ALL_LANES else b


@jit
def begin_tainting(m: Machine) -> None:
    block = as_block(m.block)
    if not block.tainted:
        block.tainted = 1
        for index in range(m.warp_count):
            fill_bytes(warp_at(block, index).taints, 0, m.slot_count * 8)


@jit
def forbid(m: Machine, ins: Instruction, taint: int, mask: int) -> None:
    """The other warps run on, since a write by one of them would show the bug to be a race."""
    if taint & mask:
        fail(m, UNWRITTEN, ins, lowest_bit(taint & mask), 0, taint >> WARP_SIZE)
        m.stop = SUSPECTED


@jit
def _absorbing_lanes(m: Machine, ins: Instruction, index: int) -> int:
    """The lanes in which this source alone decides the result."""
    values, lanes = operand(m, ins, index), 0
    for lane in range(WARP_SIZE):
        if values[lane] & ins.mask == (0 if ins.taint == ZERO_ABSORBS else ins.mask):
            lanes |= 1 << lane
    return lanes & ~taint_of(m, ins, index)


def propagate(m: Machine, ins: Instruction, active: int) -> None:
    """Runs before the instruction's own handler."""
    mask = active
    if ins.guard != NO_GUARD:
        forbid(m, ins, _taint_at(m, ins.guard), active)
        mask &= true_lanes(i64((m.registers if ins.guard >= 0 else m.constants) + ins.guard)) ^ ins.guard_flip
    taint = 0
    if ins.access != NO_ACCESS:
        forbid(m, ins, taint_of(m, ins, ins.results), mask)
    elif ins.taint == BY_HANDLER:
        return
    elif ins.taint == SELECTS:
        first = true_lanes(operand(m, ins, 3))
        taint = combined(taint_of(m, ins, 1) & ~(ALL_LANES ^ first), taint_of(m, ins, 2) & ~first)
        taint = combined(taint, taint_of(m, ins, 3))
    else:
        for index in range(ins.results, ins.operand_count):
            taint = combined(taint, taint_of(m, ins, index) & ~(ALL_LANES ^ mask))
        if taint & mask and (ins.taint == ZERO_ABSORBS or ins.taint == TRUE_ABSORBS):
            taint &= ~(_absorbing_lanes(m, ins, 1) | _absorbing_lanes(m, ins, 2))
    for index in range(ins.results):
        set_taint(m, ins, index, mask, taint)

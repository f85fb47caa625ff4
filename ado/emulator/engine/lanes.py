"""Registers, as handlers see them.

A register is 32 lanes of 64 bits. Above the width of its type the bits mean nothing, so most operations
need not know the width; those that do, `extend` their inputs. A predicate is the lowest bit.
"""

from collections.abc import Callable
from typing import Any

from ado.emulator.engine.intrinsics import (
    as_block,
    as_counts,
    as_instruction,
    as_warp,
    commit,
    i8,
    i16,
    i32,
    i64,
    scratch,
    snapshot,
    warp_size,
    wrapping_sub,
)
from ado.emulator.engine.native import Handler, inline, jit
from ado.emulator.engine.state import (
    BLOCK_BYTES,
    COUNTS_BYTES,
    FAULTED,
    INSTRUCTION_BYTES,
    MAX_OPERANDS,
    NO_FAULT,
    NOT_LANDED,
    RACE,
    STILL_READ,
    UNWRITTEN,
    WARP_BYTES,
    WARP_SIZE,
    Block,
    Cluster,
    Instruction,
    Lanes,
    Machine,
    Warp,
)


@inline
def register(m: Machine, offset: int) -> Lanes:
    return i64((m.registers if offset >= 0 else m.constants) + offset)


@inline
def operand(m: Machine, ins: Instruction, index: int) -> Lanes:
    return register(m, i32(ins.operands.ctypes.data)[index] + 0)


@inline
def offset_of(ins: Instruction, index: int) -> int:
    """Of an operand in a list of any length."""
    return i32(ins.operands.ctypes.data if index < MAX_OPERANDS else ins.all_operands)[index] + 0


@inline
def instruction_at(m: Machine, pc: int) -> Instruction:
    return as_instruction(m.code + pc * INSTRUCTION_BYTES)


@inline
def block_at(cluster: Cluster, rank: int) -> Block:
    return as_block(cluster.blocks + rank * BLOCK_BYTES)


@inline
def warp_at(owner: Block | Cluster, index: int) -> Warp:
    return as_warp(owner.warps + index * WARP_BYTES)


@inline
def counts_of(m: Machine, ins: Instruction) -> Any:
    return as_counts(m.counts + ins.pc * COUNTS_BYTES)


@inline
def has(mask: int, lane: int) -> bool:
    return (mask >> lane) & 1 != 0


@inline
def extend(value: int, mask: int, sign: int) -> int:
    """Extend to 64 bits, given the type's mask and its sign bit (0 if it is unsigned)."""
    return wrapping_sub((value & mask) ^ sign, sign)


@inline
def set_lanes(target: Lanes, value: int, mask: int) -> None:
    values = scratch()
    for lane in range(warp_size()):
        values[lane] = value
    commit(target, values, mask)


@inline
def peek(address: int, size: int) -> int:
    """The sign-extended number at a host address."""
    if size == 4:
        return i32(address)[0]
    if size == 8:
        return i64(address)[0]
    return i16(address)[0] if size == 2 else i8(address)[0]


@inline
def poke(address: int, size: int, value: int) -> None:
    if size == 4:
        i32(address)[0] = value
    elif size == 8:
        i64(address)[0] = value
    elif size == 2:
        i16(address)[0] = value
    else:
        i8(address)[0] = value


@jit
def fail(m: Machine, fault: int, ins: Instruction, lane: int, address: int, other: int) -> None:
    """Stop the launch. A race explains an earlier read of unwritten memory, so it takes that one's place."""
    m.stop = FAULTED
    is_race = (fault == RACE) | (fault == NOT_LANDED) | (fault == STILL_READ)
    if m.fault == NO_FAULT or (is_race and m.fault == UNWRITTEN):
        m.fault = fault
        m.fault_block = as_block(m.block).number
        m.fault_pc = ins.pc
        m.fault_thread = as_warp(m.warp).index * WARP_SIZE + lane
        m.fault_address = address
        m.fault_other = other


def lanewise(function: Callable[..., Any]) -> Handler:
    """The handler that sets operand 0 to `function(ins, a, b, c, d)` of the next operands, lane by lane.

    The function runs in idle lanes too, so it must be safe for any input. It may name fewer sources.
    """
    source = getattr(function, "py_func", function)
    compute, arity = inline(source), source.__code__.co_argcount - 1
    apply = inline(
        (
            lambda ins, a, b, c, d: compute(ins, a),
            lambda ins, a, b, c, d: compute(ins, a, b),
            lambda ins, a, b, c, d: compute(ins, a, b, c),
            lambda ins, a, b, c, d: compute(ins, a, b, c, d),
        )[arity - 1]
    )

    def handler(m: Machine, ins: Instruction, mask: int) -> None:
        form, values = snapshot(ins), scratch()
        a, b, c, d = operand(m, ins, 1), operand(m, ins, 2), operand(m, ins, 3), operand(m, ins, 4)
        for lane in range(warp_size()):
            values[lane] = apply(form, a[lane], b[lane], c[lane], d[lane])
        commit(operand(m, ins, 0), values, mask)

    handler.__name__ = source.__name__
    return handler

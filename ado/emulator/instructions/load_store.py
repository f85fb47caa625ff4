"""ld and st, in every address space."""

from collections.abc import Sequence
from typing import Any

from ado.emulator.engine.clocks import acquire, give_way, release
from ado.emulator.engine.global_races import release_to_gpu
from ado.emulator.engine.intrinsics import as_block, commit, i32, lowest_bit, scratch, warp_size
from ado.emulator.engine.lanes import extend, has, operand, peek, poke
from ado.emulator.engine.native import jit
from ado.emulator.engine.state import (
    ALL_LANES,
    CONSTANT,
    FRAME,
    GPU_SCOPE,
    READ,
    RUNNING,
    WARP_SIZE,
    WEAK,
    WRITE,
    Instruction,
    Machine,
)
from ado.emulator.engine.taint import forbid, taint_of
from ado.emulator.engine.warps import note_bypass
from ado.emulator.instructions.access import (
    ORDERS,
    access_fields,
    note_poll,
    reach,
    site_of,
    taint_result,
    take_scope,
    take_space,
    watch,
)
from ado.emulator.instructions.moves import halves, move
from ado.emulator.memory import PARAMETER_WINDOW, window_start
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import LSU, STACK_POINTER, Argument, Constant, Cost, Register, Value
from ado.emulator.ptx.syntax import Type

_LENGTHS = {"v2": 2, "v4": 4, "v8": 8}


def load(m: Machine, ins: Instruction, mask: int) -> None:
    if not reach(m, ins, mask):
        return
    watch(m, ins)
    values, size, keep, sign = scratch(), ins.bits >> 3, ins.mask, ins.sign
    for index in range(ins.results):
        if m.lowest == m.highest:
            value = extend(peek(m.host[0] + index * size, size), keep, sign)
            for lane in range(warp_size()):
                values[lane] = value
        elif m.contiguous and ins.size == 4 == size:
            words = i32(m.host[0])
            for lane in range(warp_size()):
                values[lane] = extend(words[lane] + 0, keep, sign)
        elif size == 4:
            for lane in range(warp_size()):
                values[lane] = extend(i32(m.host[lane])[index] + 0, keep, sign)
        else:
            for lane in range(warp_size()):
                values[lane] = extend(peek(m.host[lane] + index * size, size), keep, sign)
        commit(operand(m, ins, index), values, mask)
        if m.unwritten_lanes:
            taint_result(m, ins, index, index * size, size)
    if ins.strong:
        note_poll(m, operand(m, ins, 0), mask)
        if not ins.volatile:
            acquire(m, ins)
            give_way(m)


@jit
def _carry_taint(m: Machine, ins: Instruction) -> None:
    """Unwritten data may move within shared memory, but not leave it."""
    size = ins.bits >> 3
    m.unwritten[:] = 0
    for index in range(1, ins.operand_count):
        taint = taint_of(m, ins, index)
        forbid(m, ins, taint, m.global_lanes)
        if taint & m.shared_lanes:
            m.unwritten_lanes |= taint & ALL_LANES
            m.origin = taint >> WARP_SIZE
            for lane in range(WARP_SIZE):
                m.unwritten[lane] |= ((1 << size) - 1) << ((index - 1) * size) if has(taint, lane) else 0


def store(m: Machine, ins: Instruction, mask: int) -> None:
    if not reach(m, ins, mask):
        return
    if as_block(m.block).tainted:
        _carry_taint(m, ins)
        if m.stop != RUNNING:
            return
    size, keep, changed = ins.bits >> 3, ins.mask, 0
    for index in range(ins.operand_count - 1):
        values, left = operand(m, ins, index + 1), mask
        if m.contiguous and ins.size == 4 == size:
            words, left = i32(m.host[0]), 0
            for lane in range(warp_size()):
                changed |= ((words[lane] ^ values[lane]) & keep != 0) << lane
                words[lane] = values[lane]
        while left:
            lane = lowest_bit(left)
            left &= left - 1
            address = m.host[lane] + index * size
            changed |= ((peek(address, size) ^ values[lane]) & keep != 0) << lane
            poke(address, size, values[lane])
    m.changed_lanes = changed
    m.changes += changed & m.global_lanes != 0
    watch(m, ins)
    if ins.strong:
        release(m)
        if m.global_lanes:
            release_to_gpu(m, ins)
            give_way(m)
    if ins.follows:
        note_bypass(m, ins, mask)


def emit_load(
    op: Op,
    results: Sequence[Register],
    base: Value,
    offset: int,
    space: int,
    kind: Type,
    cost: Cost | None,
    **extra: Any,
) -> None:
    fields = kind.fields() | access_fields(space, READ, kind.bits // 8 * len(results), offset)
    op.emit(load, results, [base], cost, **fields, **extra)


def emit_store(
    op: Op,
    values: Sequence[Value],
    base: Value,
    offset: int,
    space: int,
    kind: Type,
    cost: Cost | None,
    **extra: Any,
) -> None:
    fields = kind.fields() | access_fields(space, WRITE, kind.bits // 8 * len(values), offset)
    op.emit(store, [], [base, *values], cost, **fields, **extra)


def _element_type(op: Op, operands: int) -> Type:
    if _LENGTHS.get(op.take(*_LENGTHS) or "", 1) != operands and op.type.name != "b128":
        raise op.malformed()
    kind = op.type
    return kind if kind.name == "b128" else kind._replace(bits=kind.size * 8, elements=1)


def _take_order(op: Op) -> dict[str, int]:
    op.ignore("L1::", "L2::", "weak", "mmio")
    scope, order = take_scope(op), op.take("volatile", "cv", *ORDERS)
    publishes = order == "release" and scope == GPU_SCOPE
    return {
        "strong": scope if order else WEAK,
        "volatile": order in ("volatile", "cv"),
        "publishes": publishes,
    }


@instruction("ld", "ldu")
def decode_load(op: Op) -> None:
    space, order, kind = take_space(op), _take_order(op), _element_type(op, len(op.vector(0)))
    op.take("nc")
    policy = op.take("ca", "cg", "cs", "lu")
    results = (
        halves(op, op.operands[0]) if kind.name == "b128" else [op.result(item) for item in op.vector(0)]
    )
    base, offset = op.address(op.operands[1])
    size = kind.bits // 8
    is_argument = base == Constant(window_start(PARAMETER_WINDOW))
    if is_argument and 0 <= offset <= op.context.parameter_bytes - size * len(results):
        for index, result in enumerate(results):
            op.emit(move, [result], [Argument(offset + index * size, size, kind.kind == "s")])
        return
    if space == FRAME and base != STACK_POINTER and op.routine.function.is_kernel:
        space = CONSTANT
    # A constant at a fixed address is an operand on a GPU, not an instruction.
    free = space == FRAME or (space == CONSTANT and isinstance(base, Constant))
    extra = order | {"skips_l1": bool(order["strong"]) or policy == "cg", "flag": not free}
    emit_load(op, results, base, offset, space, kind, None if free else LSU, site=site_of(op), **extra)


@instruction("st")
def decode_store(op: Op) -> None:
    space, order, kind = take_space(op), _take_order(op), _element_type(op, len(op.vector(1)))
    op.take("wb", "cg", "cs", "wt")
    values = halves(op, op.operands[1]) if kind.name == "b128" else [op.source(v, kind) for v in op.vector(1)]
    base, offset = op.address(op.operands[0])
    cost = None if space == FRAME else LSU
    emit_store(op, values, base, offset, space, kind, cost, site=site_of(op), **order)


@instruction("prefetch", "prefetchu", "applypriority", "discard")
def decode_hint(op: Op) -> None:
    """These only advise the caches."""
    op.ignore("global", "local", "const", "param", "tensormap", "L1", "L2")
    op.emit(move, [op.temporary()], [Constant(0)], LSU)


@instruction("createpolicy")
def decode_policy(op: Op) -> None:
    op.ignore("fractional", "range", "global", "cvt", "L2")
    op.emit(move, [op.result(op.operands[0])], [Constant(0)])

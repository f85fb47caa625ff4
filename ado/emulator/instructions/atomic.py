"""atom, red and fences. One warp runs at a time, so memory is always in order."""

from ado.emulator.engine.clocks import acquire, give_way, pass_fence, release
from ado.emulator.engine.formats import flushed, narrow, widen
from ado.emulator.engine.global_races import fence_for_gpu, release_to_gpu
from ado.emulator.engine.intrinsics import (
    as_block,
    as_cluster,
    as_f32,
    as_f64,
    below,
    f32_bits,
    f64_bits,
    lowest_bit,
    wrapping_add,
)
from ado.emulator.engine.lanes import has, operand, peek, poke
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import GPU_SCOPE, NEAREST, RUNNING, UPDATE, Instruction, Machine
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
from ado.emulator.instructions.integer import rank
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import CONTROL_PIPE, LSU

ADD, MINIMUM, MAXIMUM, AND, OR, XOR, INCREMENT, DECREMENT, EXCHANGE, SWAP_IF_EQUAL = range(10)
OPERATIONS = {
    name: code
    for code, name in enumerate(("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"))
}


@inline
def combine_integers(ins: Instruction, old: int, b: int) -> int:
    if ins.mode == ADD:
        return wrapping_add(old, b)
    if ins.mode <= MAXIMUM:
        return old if (rank(ins, old) < rank(ins, b)) == (ins.mode == MINIMUM) else b
    if ins.mode <= XOR:
        return old & b if ins.mode == AND else old | b if ins.mode == OR else old ^ b
    count, limit = old & ins.mask, b & ins.mask
    if ins.mode == INCREMENT:
        return count + 1 if below(count, limit) else 0
    return limit if count == 0 or below(limit, count) else count - 1


@jit
def _combine_halves(ins: Instruction, old: int, b: int) -> int:
    x, y = widen(old, ins.exponent, ins.mantissa), widen(b, ins.exponent, ins.mantissa)
    if ins.mode == ADD:
        return narrow(x + y, ins.exponent, ins.mantissa, NEAREST, 0)
    return (b if x != x or (y < x if ins.mode == MINIMUM else y > x) else old) & 0xFFFF


@inline
def combine(ins: Instruction, old: int, b: int, is_global: bool) -> int:
    if ins.mode == EXCHANGE:
        return b
    if not ins.exponent:
        return combine_integers(ins, old, b)
    if ins.bits == 16:
        return _combine_halves(ins, old, b) | _combine_halves(ins, old >> 16, b >> 16) << 16
    if ins.bits == 64:
        return f64_bits(as_f64(old) + as_f64(b))
    if is_global:  # Only there does fp32 flush subnormal numbers.
        return flushed(f32_bits(as_f32(flushed(old, 8, 23)) + as_f32(flushed(b, 8, 23))), 8, 23)
    return f32_bits(as_f32(old) + as_f32(b))


def atomic(m: Machine, ins: Instruction, mask: int) -> None:
    """The operands: a result for each element, the address, a value for each, and what cas compares with."""
    if not reach(m, ins, mask):
        return
    count = ins.results
    if as_block(m.block).tainted:
        for index in range(count + 1, ins.operand_count):
            forbid(m, ins, taint_of(m, ins, index), mask)
        if m.stop != RUNNING:
            return
    size, changed = ins.size // count, 0
    keep = -1 if size == 8 else (1 << 8 * size) - 1
    for index in range(count):
        olds, values, left = operand(m, ins, index), operand(m, ins, count + 1 + index), mask
        expected = operand(m, ins, ins.operand_count - 1)
        while left:
            lane = lowest_bit(left)
            left &= left - 1
            address = m.host[lane] + index * size
            old = peek(address, size)
            if ins.mode == SWAP_IF_EQUAL:
                new = old if (old ^ expected[lane]) & keep else values[lane]
            else:
                new = combine(ins, old, values[lane], has(m.global_lanes, lane))
            poke(address, size, new)
            changed |= ((old ^ new) & keep != 0) << lane
            olds[lane] = old
    # Whether a min or a max changes anything is down to the data.
    m.changed_lanes = mask if MINIMUM <= ins.mode <= MAXIMUM else changed
    m.changes += changed & m.global_lanes != 0
    if ins.results_used:
        note_poll(m, operand(m, ins, 0), mask)
        acquire(m, ins)
    watch(m, ins)
    if m.global_lanes:
        release_to_gpu(m, ins)
    if m.unwritten_lanes:
        taint_result(m, ins, 0, 0, 1)
    if ins.releases:
        release(m)
    if ins.follows:
        note_bypass(m, ins, mask)
    give_way(m)


def fence(m: Machine, ins: Instruction, mask: int) -> None:
    release(m)
    if ins.publishes:
        fence_for_gpu(m)


def proxy_fence(m: Machine, ins: Instruction, mask: int) -> None:
    """`flag` says that it covers shared memory, and `bulk` global memory."""
    if m.checking and ins.flag:
        pass_fence(m, as_cluster(m.cluster).proxied)
    if m.checking and ins.bulk:
        pass_fence(m, as_cluster(m.cluster).proxied_global)


@instruction("atom", "red")
def decode_atomic(op: Op) -> None:
    if op.type.name == "b128":
        raise op.refuse()
    space, mode, order = take_space(op), OPERATIONS[op.need(*OPERATIONS)], op.take(*ORDERS)
    op.ignore("L2::", "noftz", "v2", "v4", "v8")
    scope = take_scope(op)
    first = 1 if op.name == "atom" else 0
    base, offset = op.address(op.operands[first])
    values = [op.source(item, op.type) for item in op.vector(first + 1)]
    results = [op.result(item) for item in op.vector(0)] if first else [op.temporary() for _ in values]
    if mode == SWAP_IF_EQUAL:
        values.insert(0, op.source(op.operands[first + 2], op.type))
    fields = op.type.fields() | access_fields(space, UPDATE, op.type.size * len(results), offset)
    # Locks are built of exch and cas. Before cas, min and max it is usual, and harmless, to peek.
    fields["releases"] = mode >= EXCHANGE or order in ("release", "acq_rel")
    fields["initializes"] = mode in (EXCHANGE, AND)  # Cooperative groups clear their barriers bit by bit.
    fields["publishes"] = order in ("release", "acq_rel") and scope == GPU_SCOPE
    fields["peeks"] = mode in (SWAP_IF_EQUAL, MINIMUM, MAXIMUM)
    op.emit(atomic, results, [base, *values], LSU, mode=mode, strong=scope, site=site_of(op), **fields)


@instruction("membar", "fence")
def decode_fence(op: Op) -> None:
    if op.has("proxy") or op.has("mbarrier_init"):
        is_async = op.take("async", "async::generic") is not None
        space = op.take("global", "shared::cta", "shared::cluster")
        op.ignore("alias", "tensormap::generic", "sync_restrict", *ORDERS)
        take_scope(op)
        fields = {"flag": is_async and space != "global", "bulk": is_async and space in (None, "global")}
        op.emit(proxy_fence, [], [], CONTROL_PIPE, releases=True, **fields)
    else:
        op.ignore("sc", "sync_restrict", *ORDERS)
        op.emit(fence, [], [], CONTROL_PIPE, releases=True, publishes=take_scope(op) == GPU_SCOPE)

"""Barriers in shared memory, which count arrivals and the bytes of asynchronous copies.

The word in memory only marks that one is there. Its state is a record beside that memory, and it has two
clocks: what the arrivals so far knew, and what those of its last complete phase did.
"""

from typing import Any

from ado.emulator.engine.clocks import happened_before, merge, publish, stamp, tick
from ado.emulator.engine.intrinsics import (
    as_block,
    as_cluster,
    as_mbarrier,
    as_warp,
    copy_bytes,
    i64,
    lowest_bit,
)
from ado.emulator.engine.lanes import block_at, counts_of, fail, operand
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    BAD_BYTE_COUNT,
    BAD_COUNT,
    BAD_OPERAND,
    EARLY_MBARRIER,
    EXTRA_ARRIVAL,
    MBARRIER_BYTES,
    MBARRIER_CLOCKS,
    NO_MBARRIER,
    RUNNING,
    UPDATE,
    Instruction,
    Machine,
)
from ado.emulator.instructions.access import ORDERS, access_fields, note_poll, reach, take_scope, take_space
from ado.emulator.instructions.async_copy import emit_wait
from ado.emulator.instructions.bits import bitwise_and
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import ALU, LSU, Constant, Register, Value
from ado.emulator.ptx.syntax import Operand

_INITIALIZE, _INVALIDATE, _ARRIVE, _DROP, _COMPLETE, _TEST_STATE, _TEST_PARITY = range(7)
_COUNT_MASK = (1 << 20) - 1
_PHASE_SHIFT = 40  # In the state that an arrival returns, above its pending count.
_MARK = 0x7265697272_6162


@inline
def _record(m: Machine, host: int) -> Any:
    cluster = as_cluster(m.cluster)
    return as_mbarrier(cluster.mbarriers + ((host - cluster.shared) >> 3) * MBARRIER_BYTES)


@inline
def _clock(m: Machine, barrier: Any, which: int) -> int:
    return (
        as_cluster(m.cluster).phase_clocks
        + (2 * (barrier.agent - m.cluster_warps) + which) * 8 * m.clock_width
    )


@inline
def _owner(m: Machine, barrier: Any) -> Any:
    return block_at(as_cluster(m.cluster), (barrier.agent - m.cluster_warps) // MBARRIER_CLOCKS)


@jit
def open_mbarrier(m: Machine, ins: Instruction, lane: int, host: int) -> Any:
    """The record of the one at `host`. The launch stops if it is not ready for this thread."""
    cluster, barrier = as_cluster(m.cluster), _record(m, host)
    if i64(host)[0] != _MARK or not barrier.agent:
        fail(m, NO_MBARRIER, ins, lane, host - cluster.shared, 0)
    elif m.checking and not happened_before(cluster, as_warp(m.warp), lane, barrier.initialized):
        fail(m, EARLY_MBARRIER, ins, lane, host - cluster.shared, barrier.initialized)
    return barrier


@jit
def _settle(m: Machine, barrier: Any) -> None:
    m.changes += 1
    if barrier.pending or barrier.bytes_due != barrier.bytes_come:
        return
    barrier.phase, barrier.bytes_before = barrier.phase + 1, barrier.bytes_due
    barrier.pending, barrier.bytes_due, barrier.bytes_come = barrier.expected, 0, 0
    if m.checking:
        i64(_clock(m, barrier, 0))[barrier.agent] = tick(m)
        copy_bytes(_clock(m, barrier, 1), _clock(m, barrier, 0), 8 * m.clock_width)


@jit
def complete_bytes(m: Machine, ins: Instruction, host: int, size: int) -> None:
    barrier = _record(m, host)
    if not barrier.unseen:
        owner = _owner(m, barrier)
        barrier.unseen, owner.copies_unseen = 1, owner.copies_unseen + 1
        m.pipeline_depth = max(m.pipeline_depth, owner.copies_unseen)
        counts_of(m, ins).bulk_phases += 1
    barrier.bytes_come += size
    barrier.copy_pc = ins.pc
    _settle(m, barrier)


@inline
def _initialize(m: Machine, ins: Instruction, lane: int, count: int) -> None:
    cluster, block, barrier = as_cluster(m.cluster), as_block(m.block), _record(m, m.host[lane])
    if not 0 < count <= _COUNT_MASK:
        fail(m, BAD_OPERAND, ins, lane, count, BAD_COUNT)
    if not barrier.agent:
        barrier.agent = (
            m.cluster_warps + block.rank * MBARRIER_CLOCKS + block.mbarrier_count % MBARRIER_CLOCKS
        )
        block.mbarrier_count += 1
    i64(m.host[lane])[0] = _MARK
    barrier.initialized = stamp(cluster, as_warp(m.warp).agent, ins.pc) + lane
    barrier.expected = barrier.pending = count
    barrier.phase = barrier.seen = barrier.bytes_due = barrier.bytes_come = barrier.unseen = 0
    barrier.arrive_pc = barrier.expect_pc = barrier.copy_pc = -1


@inline
def _arrive(m: Machine, ins: Instruction, lane: int, barrier: Any, count: int, size: int) -> None:
    if count > barrier.pending:
        fail(m, EXTRA_ARRIVAL, ins, lane, m.host[lane] - as_cluster(m.cluster).shared, count)
        return
    if size > _COUNT_MASK:
        fail(m, BAD_OPERAND, ins, lane, size, BAD_BYTE_COUNT)
    if size:
        barrier.bytes_due, barrier.expect_pc = barrier.bytes_due + size, ins.pc
    if count:
        barrier.pending, barrier.arrive_pc = barrier.pending - count, ins.pc
    barrier.expected -= count if ins.mode == _DROP else 0
    _settle(m, barrier)


def operate(m: Machine, ins: Instruction, mask: int) -> None:
    """The sources: the address, a count of arrivals or what a wait tests, and a count of bytes."""
    if not reach(m, ins, mask):
        return
    results, values, sizes = operand(m, ins, 0), operand(m, ins, 2), operand(m, ins, 3)
    warp, left, known = as_warp(m.warp), mask, 0  # Lanes at one address exchange clocks with it once.
    while left and m.stop == RUNNING:
        lane = lowest_bit(left)
        left &= left - 1
        host, count, size = m.host[lane], values[lane] & 0xFFFFFFFF, sizes[lane] & 0xFFFFFFFF
        if ins.mode == _INITIALIZE:
            _initialize(m, ins, lane, count)
            continue
        barrier = open_mbarrier(m, ins, lane, host)
        if m.stop != RUNNING:
            return
        if ins.mode >= _TEST_STATE:
            passed = (values[lane] >> (_PHASE_SHIFT if ins.mode == _TEST_STATE else 0) ^ barrier.phase) & 1
            results[lane] = passed
            warp.refused = warp.refused & ~(1 << lane) | (1 - passed) << lane
            if not passed:
                warp.wait_pc, warp.wait_address = ins.pc, host - as_cluster(m.cluster).shared
            elif known != host:
                known, barrier.seen = host, barrier.phase
                merge(m, warp.known, _clock(m, barrier, 1))
                if not barrier.bytes_come:
                    _owner(m, barrier).copies_unseen -= barrier.unseen
                    barrier.unseen = 0
        elif ins.mode == _INVALIDATE:
            i64(host)[0] = -1
        elif ins.mode == _COMPLETE:
            complete_bytes(m, ins, host, size)
        else:
            results[lane] = (barrier.phase & 1) << _PHASE_SHIFT | barrier.pending
            if m.checking and known != host:
                known = host
                publish(m, warp, _clock(m, barrier, 0))
            _arrive(m, ins, lane, barrier, count, size)
    if ins.mode >= _TEST_STATE:
        note_poll(m, results, mask)


def _emit(
    op: Op, mode: int, result: Register, address: Operand, value: Value, size: Value | None = None
) -> None:
    op.ignore(*ORDERS)
    take_scope(op)
    base, offset = op.address(address)
    fields = access_fields(take_space(op), UPDATE, 8, offset) | {"counted_size": 0}  # Not an atomic.
    op.emit(operate, [result], [base, value, size or Constant(0)], LSU, mode=mode, **fields)


@instruction("mbarrier.init")
def decode_initialize(op: Op) -> None:
    _emit(op, _INITIALIZE, op.temporary(), op.operands[0], op.source(op.operands[1]))


@instruction("mbarrier.inval")
def decode_invalidate(op: Op) -> None:
    _emit(op, _INVALIDATE, op.temporary(), op.operands[0], Constant(0))


@instruction("mbarrier.arrive", "mbarrier.arrive_drop")
def decode_arrive(op: Op) -> None:
    op.take("noComplete")
    mode, result = _DROP if op.name.endswith("drop") else _ARRIVE, op.result(op.operands[0])
    last = op.source(op.operands[2]) if len(op.operands) > 2 else Constant(1)
    _emit(op, mode, result, op.operands[1], *((Constant(1), last) if op.has("expect_tx") else (last,)))


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx")
def decode_bytes(op: Op) -> None:
    mode = _ARRIVE if op.name.endswith("expect_tx") else _COMPLETE
    _emit(op, mode, op.temporary(), op.operands[0], Constant(0), op.source(op.operands[1]))


@instruction("mbarrier.test_wait", "mbarrier.try_wait")
def decode_test(op: Op) -> None:
    mode = _TEST_PARITY if op.has("parity") else _TEST_STATE
    _emit(op, mode, op.result(op.operands[0]), op.operands[1], op.source(op.operands[2]))


@instruction("mbarrier.pending_count")
def decode_pending_count(op: Op) -> None:
    op.emit(bitwise_and, [op.result(op.operands[0])], [*op.sources(), Constant(_COUNT_MASK)], ALU)


@instruction("cp.async.mbarrier")
def decode_arrive_after_copies(op: Op) -> None:
    """The copies land at once. Without .noinc, the arrival only makes up for a count that it added itself."""
    op.need("arrive")
    emit_wait(op, Constant(-1), None)
    _emit(op, _ARRIVE, op.temporary(), op.operands[0], Constant(int(op.has("noinc"))))

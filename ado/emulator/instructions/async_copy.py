"""cp.async. A copy lands as late as it may, when its thread waits for it, so a missing wait shows."""

from typing import Any

from ado.emulator.engine.clocks import IN_FLIGHT, TIME_SHIFT, agreed, happened_before, stamp
from ado.emulator.engine.global_memory import bytes_left
from ado.emulator.engine.intrinsics import as_block, as_cluster, as_copy, as_warp, i8, i32, i64, lowest_bit
from ado.emulator.engine.lanes import fail, has, operand
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ASYNC_WRITE,
    COPY_BYTES,
    COPY_RING,
    GLOBAL,
    OUT_OF_BOUNDS,
    READ,
    SHARED,
    WARP_SIZE,
    Instruction,
    Machine,
)
from ado.emulator.instructions.access import access_fields, reach, watch
from ado.emulator.instructions.compare import select
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import CONTROL_PIPE, LSU, Constant, Cost, Value


@inline
def _copy(m: Machine, lane: int, number: int) -> Any:
    thread = as_warp(m.warp).index * WARP_SIZE + lane
    return as_copy(
        as_block(m.block).copies + ((number % COPY_RING) * m.warp_count * WARP_SIZE + thread) * COPY_BYTES
    )


@jit
def _land_oldest(m: Machine, lane: int) -> None:
    cluster, warp = as_cluster(m.cluster), as_warp(m.warp)
    copy = _copy(m, lane, warp.copies_done[lane])
    warp.copies_done[lane] += 1
    for word in range(copy.size >> 2):
        i32(copy.host)[word] = i32(copy.data.ctypes.data)[word]
    if m.checking:
        writes, now = i64(cluster.writes), stamp(cluster, warp.agent, copy.pc) + lane
        start = (copy.host - cluster.shared) >> m.granule_bits
        for granule in range(start, start + (copy.size >> m.granule_bits)):
            write = writes[granule]
            # Threads that clamp their indices copy the same data to the same place.
            landed = not write & IN_FLIGHT and write >> TIME_SHIFT >= cluster.started
            if not landed:
                writes[granule] = now
            elif not happened_before(cluster, warp, lane, write):
                writes[granule] = agreed(write, warp.agent)


@jit
def land_copies(m: Machine, mask: int, keep: int) -> None:
    """Land all but the last `keep` committed groups. With -1, the uncommitted copies land too."""
    warp = as_warp(m.warp)
    for lane in range(WARP_SIZE):
        while has(mask, lane) and warp.copies_done[lane] < warp.copies_begun[lane]:
            if _copy(m, lane, warp.copies_done[lane]).group >= warp.copy_group[lane] - keep:
                break
            _land_oldest(m, lane)


def fetch(m: Machine, ins: Instruction, mask: int) -> None:
    """Read the source into each lane's next entry. Operand 1 is how many bytes to read; the rest are zero."""
    warp, lengths, size, reading, whole = as_warp(m.warp), operand(m, ins, 1), ins.counted_size, 0, 0
    for lane in range(WARP_SIZE):
        reading |= (lengths[lane] & 0xFFFFFFFF != 0) << lane
        whole |= (lengths[lane] & 0xFFFFFFFF >= size) << lane
    # A short read may end where its buffer does, so check its first byte here and its last below.
    ins.size = 1 if mask & reading & ~whole else size
    if mask & reading:
        if not reach(m, ins, mask & reading):
            return
        watch(m, ins)
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        if warp.copies_begun[lane] - warp.copies_done[lane] == COPY_RING:
            _land_oldest(m, lane)
        data, length = (
            _copy(m, lane, warp.copies_begun[lane]).data.ctypes.data,
            min(lengths[lane] & 0xFFFFFFFF, size),
        )
        if ins.size != size and length and bytes_left(m, m.address[lane]) < length:
            ins.size = length
            fail(m, OUT_OF_BOUNDS, ins, lane, m.address[lane], 0)
            return
        if length == size:
            for word in range(size >> 2):
                i32(data)[word] = i32(m.host[lane])[word]
        else:
            for byte in range(size):
                i8(data)[byte] = i8(m.host[lane])[byte] if byte < length else 0


def begin_copy(m: Machine, ins: Instruction, mask: int) -> None:
    if not reach(m, ins, mask):
        return
    warp, changed = as_warp(m.warp), 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        copy = _copy(m, lane, warp.copies_begun[lane])
        warp.copies_begun[lane] += 1
        copy.host, copy.size, copy.group, copy.pc = m.host[lane], ins.size, warp.copy_group[lane], ins.pc
        for word in range(ins.size >> 2):
            changed |= (i32(copy.host)[word] != i32(copy.data.ctypes.data)[word]) << lane
    m.changed_lanes = changed
    watch(m, ins)


def commit_group(m: Machine, ins: Instruction, mask: int) -> None:
    for lane in range(WARP_SIZE):
        as_warp(m.warp).copy_group[lane] += (mask >> lane) & 1


def wait_group(m: Machine, ins: Instruction, mask: int) -> None:
    land_copies(m, mask, operand(m, ins, 0)[0])


@instruction("cp.async")
def decode_copy(op: Op) -> None:
    skips_l1 = op.need("ca", "cg") == "cg"
    op.need("shared", "shared::cta")
    op.need("global")
    extra = op.operands[3:-1] if op.has("L2::cache_hint") else op.operands[3:]
    op.ignore("L2::")
    size = op.operands[2]
    if size not in (4, 8, 16) or not isinstance(size, int):
        raise op.malformed()
    length: Value = op.source(extra[0]) if extra else Constant(size)
    if extra and op.statement.scope.is_predicate(str(extra[0])):
        length = op.compute(select, Constant(0), Constant(size), length)
    (target, target_offset), (origin, origin_offset) = op.address(op.operands[0]), op.address(op.operands[1])
    op.emit(
        fetch,
        [],
        [origin, length],
        LSU,
        skips_l1=skips_l1,
        **access_fields(GLOBAL, READ, size, origin_offset),
    )
    op.emit(begin_copy, [], [target], **access_fields(SHARED, ASYNC_WRITE, size, target_offset))


@instruction("cp.async.commit_group")
def decode_commit(op: Op) -> None:
    op.emit(commit_group, [], [], CONTROL_PIPE)


def emit_wait(op: Op, keep: Value, cost: Cost | None) -> None:
    op.emit(wait_group, [], [keep], cost, releases=True)


@instruction("cp.async.wait_group", "cp.async.wait_all")
def decode_wait(op: Op) -> None:
    emit_wait(op, op.source(op.operands[0]) if op.name.endswith("group") else Constant(-1), CONTROL_PIPE)

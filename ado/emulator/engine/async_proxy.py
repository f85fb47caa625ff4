"""Checks what bulk copies and wgmma do to shared memory. They run beside the thread that starts them.

Both do their work at once. A copy's writes are its mbarrier's, so only those who wait for that may read
them. The reads of a wgmma or a bulk store are pending until their thread waits, and count as made then.
"""

from typing import Any

from ado.emulator.engine.clocks import (
    IN_FLIGHT,
    TAINTED,
    TIME_SHIFT,
    agent_of,
    happened_before,
    is_own_value,
    pc_of,
    stamp,
    tick,
)
from ado.emulator.engine.intrinsics import as_cluster, as_pending, as_warp, copy_bytes, i64
from ado.emulator.engine.lanes import instruction_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.races import report, second_reader
from ado.emulator.engine.state import (
    ASYNC_WRITE,
    NO_PROXY_FENCE,
    NOT_LANDED,
    PENDING_BYTES,
    PENDING_COUNT,
    RACE,
    RUNNING,
    STILL_READ,
    Instruction,
    Machine,
)
from ado.emulator.engine.taint import FROM_COPY


@inline
def _granules(m: Machine, host: int, size: int) -> range:
    start = host - as_cluster(m.cluster).shared
    return range(start >> m.granule_bits, ((start + size - 1) >> m.granule_bits) + 1)


@inline
def _lacks_fence(m: Machine, write: int) -> bool:
    agent = agent_of(write)
    return agent < m.cluster_warps and write >> TIME_SHIFT >= i64(as_cluster(m.cluster).proxied)[agent]


@jit
def begin_read(m: Machine, ins: Instruction, lane: int, host: int, size: int) -> bool:
    """True if some of it is unwritten; `origin` then says who first read that."""
    cluster, warp, unwritten, passed = as_cluster(m.cluster), as_warp(m.warp), False, -1
    for granule in _granules(m, host, size):
        write = i64(cluster.writes)[granule]
        if write == passed or m.stop != RUNNING:
            continue
        passed = write
        if write >> TIME_SHIFT < cluster.started:
            unwritten, m.origin = True, ins.pc
        elif write & IN_FLIGHT:
            unwritten, m.origin = True, ins.pc | FROM_COPY
        elif not is_own_value(write, warp.agent) and not happened_before(cluster, warp, lane, write):
            report(m, RACE if agent_of(write) < m.cluster_warps else NOT_LANDED, ins, lane, granule, write)
        elif write & TAINTED:
            unwritten, m.origin = True, pc_of(write)
        elif _lacks_fence(m, write):
            if instruction_at(m, pc_of(write)).access == ASYNC_WRITE:
                ins.warning = pc_of(write) + 1  # Triton leaves this fence out, and GPUs get it right.
            else:
                report(m, NO_PROXY_FENCE, ins, lane, granule, write)
    return unwritten


@jit
def note_read(m: Machine, now: int, host: int, size: int) -> None:
    cluster = as_cluster(m.cluster)
    firsts, seconds = i64(cluster.reads), i64(cluster.reads + m.granules * 8)
    synced = cluster.synced << TIME_SHIFT
    for granule in _granules(m, host, size):
        seconds[granule] = second_reader(now, firsts[granule], seconds[granule], synced)
        firsts[granule] = now


@jit
def end_read(m: Machine, pending: Any, host: int, size: int) -> None:
    cluster, ins = as_cluster(m.cluster), instruction_at(m, pending.pc)
    for granule in _granules(m, host, size):
        write = i64(cluster.writes)[granule]
        if write >> TIME_SHIFT >= pending.time and m.stop == RUNNING:
            early = RACE if agent_of(write) < m.cluster_warps else NOT_LANDED
            report(m, early if pending.unwritten else STILL_READ, ins, pending.lane, granule, write)
    note_read(m, stamp(cluster, as_warp(m.warp).agent, pending.pc) + pending.lane, host, size)


@jit
def check_write(m: Machine, ins: Instruction, lane: int, now: int, host: int, size: int) -> None:
    """`now` is by the mbarrier's agent, but what must come first is what the running warp knows of."""
    cluster, warp = as_cluster(m.cluster), as_warp(m.warp)
    writes, reads = i64(cluster.writes), i64(cluster.reads)
    for granule in _granules(m, host, size):
        write, last_read = writes[granule], reads[granule]
        written = write >> TIME_SHIFT >= cluster.started
        for read in (last_read, reads[granule + m.granules]):
            if read >> TIME_SHIFT >= cluster.started and not happened_before(cluster, warp, lane, read):
                report(m, RACE if written else NOT_LANDED, ins, lane, granule, read)
        if written and not (ins.strong and instruction_at(m, pc_of(write)).strong):
            if write & IN_FLIGHT or not happened_before(cluster, warp, lane, write):
                report(m, RACE, ins, lane, granule, write)
            # A store that has been read back is done with.
            elif last_read >> TIME_SHIFT < write >> TIME_SHIFT and _lacks_fence(m, write):
                report(m, NO_PROXY_FENCE, ins, lane, granule, write)
        if m.stop != RUNNING:
            return
        writes[granule] = now


@inline
def pending_at(m: Machine, index: int) -> Any:
    return as_pending(as_warp(m.warp).pending + index * PENDING_BYTES)


@inline
def move_pending(m: Machine, index: int, to: int) -> None:
    first = as_warp(m.warp).pending
    copy_bytes(first + to * PENDING_BYTES, first + index * PENDING_BYTES, PENDING_BYTES)


@jit
def add_pending(m: Machine, ins: Instruction, lane: int, group: int, first: int, second: int) -> Any:
    """With the list full, the newest is replaced, and goes unchecked."""
    warp = as_warp(m.warp)
    warp.pending_count = min(warp.pending_count + 1, PENDING_COUNT)
    pending = pending_at(m, warp.pending_count - 1)
    pending.pc, pending.lane, pending.group, pending.time = ins.pc, lane, group, tick(m)
    pending.first, pending.second, pending.unwritten = first, second, 0
    return pending

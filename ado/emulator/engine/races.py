"""Shadows shared memory with each granule's last write and two of its reads, to find races.

A granule is the kernel's smallest shared access, up to four bytes. A store that changes nothing races with
nothing, so many threads may set one flag.
"""

from ado.emulator.engine.clocks import (
    IN_FLIGHT,
    PC_MASK,
    PC_SHIFT,
    TAINTED,
    THREAD_MASK,
    TIME_SHIFT,
    agent_of,
    agreed,
    happened_before,
    is_own_value,
    may_race,
    pc_of,
    stamp,
)
from ado.emulator.engine.intrinsics import as_cluster, as_warp, i64, leading_zeros, lowest_bit, warp_size
from ado.emulator.engine.lanes import fail, has, instruction_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.shared_memory import segment_at
from ado.emulator.engine.state import (
    ASYNC_WRITE,
    NOT_LANDED,
    RACE,
    READ,
    RUNNING,
    UPDATE,
    WARP_SIZE,
    Cluster,
    Instruction,
    Machine,
)
from ado.emulator.engine.taint import FROM_COPY, begin_tainting


@jit
def report(m: Machine, fault: int, ins: Instruction, lane: int, granule: int, other: int) -> None:
    """Unless races on the variable are intended."""
    offset = granule << m.granule_bits
    if not i64(m.segments)[3 * segment_at(m, offset % m.shared_bytes) + 2]:
        fail(m, fault, ins, lane, offset, other)


@inline
def _tainted(access: int, origin: int) -> int:
    return access & ~(PC_MASK << PC_SHIFT) | (origin & PC_MASK) << PC_SHIFT | TAINTED


@inline
def _races(m: Machine, ins: Instruction, lane: int, earlier: int) -> bool:
    if happened_before(as_cluster(m.cluster), as_warp(m.warp), lane, earlier):
        return False
    return not (
        ins.strong | ins.peeks and may_race(m, ins, instruction_at(m, pc_of(earlier)), agent_of(earlier))
    )


@inline
def second_reader(now: int, first: int, second: int, synced: int) -> int:
    """Of the two earlier reads, keep the one more likely to race with a write that `now` does not."""
    distance = (first ^ now) & THREAD_MASK
    second_is_near = (second < synced) | ((second ^ now) & THREAD_MASK < WARP_SIZE)
    keep_first = (first >= synced) & (distance != 0) & ((distance >= WARP_SIZE) | second_is_near)
    return first if keep_first else second


@jit
def _check_read(m: Machine, ins: Instruction, now: int, granule: int, byte: int) -> None:
    cluster, lane = as_cluster(m.cluster), now & 31
    write = i64(cluster.writes)[granule]
    written = write >> TIME_SHIFT >= cluster.started
    is_known = write & IN_FLIGHT or is_own_value(write, agent_of(now))
    if written and not is_known and _races(m, ins, lane, write):
        report(m, RACE if agent_of(write) < m.cluster_warps else NOT_LANDED, ins, lane, granule, write)
    elif not written or write & (TAINTED | IN_FLIGHT):
        begin_tainting(m)
        if not has(m.unwritten_lanes, lane):
            m.unwritten_lanes |= 1 << lane
            m.unwritten[lane] = 0
        m.unwritten[lane] |= ((1 << (1 << m.granule_bits)) - 1) << byte
        m.origin = ins.pc
        if written:
            m.origin = ins.pc | FROM_COPY if write & IN_FLIGHT else pc_of(write)


@inline
def _read_contiguous(m: Machine, cluster: Cluster, now: int, start: int, shift: int) -> bool:
    """The common case, in loops that vectorize: adjacent lanes read what was written before a barrier."""
    writes, firsts = i64(cluster.writes + start * 8), i64(cluster.reads + start * 8)
    seconds = i64(cluster.reads + (start + m.granules) * 8)
    started, synced, doubts = cluster.started << TIME_SHIFT, cluster.synced << TIME_SHIFT, 0
    for index in range(warp_size() << shift):
        write = writes[index]
        doubts |= (write < started) | (write >= synced) | (write & (TAINTED | IN_FLIGHT))
    if doubts:
        return False
    for index in range(warp_size() << shift):
        seconds[index] = second_reader(now + (index >> shift), firsts[index], seconds[index], synced)
        firsts[index] = now + (index >> shift)
    return True


@inline
def _read(m: Machine, ins: Instruction, mask: int, now: int) -> None:
    cluster, bits = as_cluster(m.cluster), m.granule_bits
    writes, firsts = i64(cluster.writes), i64(cluster.reads)
    seconds = i64(cluster.reads + m.granules * 8)
    started, synced = cluster.started << TIME_SHIFT, cluster.synced << TIME_SHIFT
    granules, base = ins.size >> bits, cluster.shared
    while mask and m.stop == RUNNING:
        lane = lowest_bit(mask)
        mask &= mask - 1
        start = (m.host[lane] - base) >> bits
        for granule in range(start, start + granules):
            write = writes[granule]
            if write < started or write >= synced or write & (TAINTED | IN_FLIGHT):
                _check_read(m, ins, now + lane, granule, (granule - start) << bits)
            seconds[granule] = second_reader(now + lane, firsts[granule], seconds[granule], synced)
            firsts[granule] = now + lane


@jit
def _write_granule(m: Machine, ins: Instruction, now: int, granule: int) -> None:
    cluster, lane = as_cluster(m.cluster), now & 31
    writes, reads = i64(cluster.writes), i64(cluster.reads)
    write = writes[granule]
    written = write >> TIME_SHIFT >= cluster.started
    clashes = written and not write & now & IN_FLIGHT and _races(m, ins, lane, write)
    if ins.access == UPDATE and (not written or write & TAINTED):
        _check_read(m, ins, now, granule, 0)
        if not ins.initializes:
            now = _tainted(now, m.origin)
    elif written and not has(m.changed_lanes, lane) and not (write | now) & (TAINTED | IN_FLIGHT):
        if clashes and ins.access != UPDATE:
            writes[granule] = agreed(write, agent_of(now))
        if not clashes or ins.access != UPDATE:
            return
    elif clashes and not has(m.changed_lanes, lane):
        clashes = False
    if clashes:
        report(m, RACE, ins, lane, granule, write)
    else:
        for read in (reads[granule], reads[granule + m.granules]):
            if _races(m, ins, lane, read):
                report(m, RACE if written else NOT_LANDED, ins, lane, granule, read)
    is_plain = written and not write & TAINTED and not instruction_at(m, pc_of(write)).strong
    if ins.access == UPDATE and is_plain:  # Other threads' atomics may still race with this one's clearing.
        reads[granule + m.granules] = write
    writes[granule] = now


@jit
def _write(m: Machine, ins: Instruction, mask: int, now: int) -> None:
    cluster, bits = as_cluster(m.cluster), m.granule_bits
    writes, firsts = i64(cluster.writes), i64(cluster.reads)
    synced, tainted_lanes = cluster.synced << TIME_SHIFT, m.unwritten_lanes
    plain_lanes = m.changed_lanes & ~tainted_lanes if ins.access != UPDATE else 0
    while mask and m.stop == RUNNING:
        lane = lowest_bit(mask)
        mask &= mask - 1
        start = (m.host[lane] - cluster.shared) >> bits
        for granule in range(start, start + (ins.size >> bits)):
            if has(plain_lanes, lane) and max(writes[granule], firsts[granule]) < synced:
                writes[granule] = now + lane
            elif has(tainted_lanes, lane) and has(m.unwritten[lane], (granule - start) << bits):
                _write_granule(m, ins, _tainted(now + lane, m.origin), granule)
            else:
                _write_granule(m, ins, now + lane, granule)


def watch(m: Machine, ins: Instruction, mask: int) -> None:
    """Check the shared lanes of the access in hand.

    A read sets `unwritten_lanes` and their `unwritten` bytes. A write takes those, and `changed_lanes`.
    """
    cluster = as_cluster(m.cluster)
    now = stamp(cluster, as_warp(m.warp).agent, ins.pc)
    if ins.access != READ:
        now |= IN_FLIGHT if ins.access == ASYNC_WRITE else 0
        _write(m, ins, mask, now)
        return
    if m.contiguous:
        start = (m.host[0] - cluster.shared) >> m.granule_bits
        if _read_contiguous(m, cluster, now, start, lowest_bit(ins.size) - m.granule_bits):
            return
    if m.lowest == m.highest:
        # Two readers stand for all of a broadcast, unless they found unwritten data.
        _read(m, ins, (mask & -mask) | 1 << (63 - leading_zeros(mask)), now)
        if not m.unwritten_lanes:
            return
    _read(m, ins, mask, now)

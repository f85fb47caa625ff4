"""Bounds and bank conflicts of shared accesses, in this block and in others of its cluster."""

from typing import Any

from ado.emulator.engine.clocks import agent_of, stamp
from ado.emulator.engine.global_memory import lanes_at
from ado.emulator.engine.intrinsics import (
    as_block,
    as_cluster,
    as_warp,
    i64,
    lowest_bit,
    popcount,
    scratch,
    warp_size,
)
from ado.emulator.engine.lanes import block_at, counts_of, fail, has
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    BAD_OPERAND,
    BAD_RANK,
    BLOCK_GONE,
    BLOCK_NOT_STARTED,
    MISALIGNED,
    OUT_OF_BOUNDS,
    RANK_SHIFT,
    READ,
    RUNNING,
    SEGMENT_BIAS,
    SEGMENT_BITS,
    UPDATE,
    WARP_SIZE,
    Instruction,
    Machine,
)
from ado.emulator.memory import SHARED_WINDOW, WINDOW_BITS

SHARED_START = SHARED_WINDOW << WINDOW_BITS
_BANK_ROW_BYTES = 128


@inline
def _offset(address: int) -> int:
    return (address & ((1 << SEGMENT_BITS) - 1)) - SEGMENT_BIAS


@inline
def _within_variable(m: Machine, first: int, last: int, size: int) -> bool:
    segment = (first - SHARED_START) >> SEGMENT_BITS
    if not 0 <= segment < m.segment_count:
        return False
    start, end = i64(m.segments)[3 * segment], i64(m.segments)[3 * segment + 1]
    return start <= _offset(first) and _offset(first) + last - first + size <= end


@jit
def segment_at(m: Machine, offset: int) -> int:
    """The variable that holds a byte of a block's memory, or 0."""
    for segment in range(1, m.segment_count):
        if i64(m.segments)[3 * segment] <= offset < i64(m.segments)[3 * segment + 1]:
            return segment
    return 0


@inline
def rank_of(m: Machine, address: int) -> int:
    named = (address & 0xFFFFFFFF) >> RANK_SHIFT
    return named - 1 if named else as_block(m.block).rank


@inline
def note_visit(m: Machine, rank: int, access: int) -> None:
    """The block must not exit before it knows that this access is over."""
    i64(block_at(as_cluster(m.cluster), rank).visits)[agent_of(access)] = access


@jit
def locate(m: Machine, ins: Instruction, lane: int, address: int, size: int, align: int, rank: int) -> int:
    """Where in this process the bytes are that block `rank` has at a shared address; 0 after a fault."""
    cluster, own = as_cluster(m.cluster), SHARED_START + (address & ((1 << RANK_SHIFT) - 1))
    is_inside = _within_variable(m, own, own, size)
    if rank >= m.cluster_size and is_inside:
        fail(m, BAD_OPERAND, ins, lane, rank, BAD_RANK)
    elif not is_inside:
        ins.size = size
        fail(
            m, OUT_OF_BOUNDS, ins, lane, own if m.cluster_size > 1 else SHARED_START + address % (1 << 32), 0
        )
    elif own & (align - 1):
        ins.size = size
        fail(m, MISALIGNED, ins, lane, own, align)
    elif rank != as_block(m.block).rank and not cluster.barrier_phases:
        fail(m, BLOCK_NOT_STARTED, ins, lane, own, rank)
    elif not block_at(cluster, rank).live_warps:
        fail(m, BLOCK_GONE, ins, lane, own, rank)
    return block_at(cluster, rank).shared + _offset(own) if m.stop == RUNNING else 0


@jit
def _reach_lane_by_lane(m: Machine, ins: Instruction, mask: int) -> None:
    block = as_block(m.block)
    for lane in range(WARP_SIZE):
        rank = rank_of(m, m.address[lane])
        m.host[lane] = block.shared
        if has(mask, lane) and m.stop == RUNNING:
            m.host[lane] = locate(m, ins, lane, m.address[lane], ins.size, 1, rank)
            if rank != block.rank and m.stop == RUNNING:
                counts_of(m, ins).remote_bytes += ins.size
                note_visit(m, rank, stamp(as_cluster(m.cluster), as_warp(m.warp).agent, ins.pc) + lane)
    first = m.host[lowest_bit(mask)]
    for lane in range(WARP_SIZE):
        m.host[lane] = m.host[lane] if has(mask, lane) else first


@jit
def _conflict_degree(m: Machine, mask: int, shift: int, unit_bits: int) -> int:
    """The most distinct units in any one bank, where a unit is a word or a wider access."""
    last_bank, banks = (_BANK_ROW_BYTES >> unit_bits) - 1, 0
    for lane in range(warp_size()):
        banks |= ((mask >> lane) & 1) << (((m.address[lane] + shift) >> unit_bits) & last_bank)
    if popcount(banks) == popcount(mask):
        return 1
    seen, depths, degree = i64(m.seen_words), scratch(), 1
    for bank in range(warp_size()):
        depths[bank] = 0
    m.stamp += 1
    mark = m.stamp
    while mask:
        unit = _offset(m.address[lowest_bit(mask)] + shift) >> unit_bits
        mask &= mask - 1
        if seen[unit] != mark:
            seen[unit] = mark
            depths[unit & last_bank] += 1
            degree = max(degree, depths[unit & last_bank])
    return degree


@inline
def _paired(m: Machine, mask: int, distance: int) -> bool:
    for lane in range(WARP_SIZE):
        other = lane ^ distance
        if has(mask, lane) and has(mask, other) and m.address[lane] != m.address[other]:
            return False
    return True


@jit
def _count_atomics(m: Machine, counts: Any, mask: int) -> None:
    """Lanes at one address take turns, which no layout could avoid."""
    depths, degree, ideal = scratch(), 1, 1
    for bank in range(warp_size()):
        depths[bank] = 0
    counts.shared_atomic_requests += 1
    counts.shared_atomics += popcount(mask)
    while mask:
        address = m.address[lowest_bit(mask)]
        same = lanes_at(m, address) & mask
        mask ^= same
        counts.shared_atomic_conflicts += popcount(same) - 1
        depths[(address >> 2) & 31] += popcount(same)
        degree, ideal = max(degree, depths[(address >> 2) & 31]), max(ideal, popcount(same))
    counts.shared_wavefronts += degree
    counts.shared_wavefronts_ideal += ideal


@inline
def _count(m: Machine, ins: Instruction, mask: int) -> None:
    counts = counts_of(m, ins)
    if ins.access == UPDATE:
        _count_atomics(m, counts, mask)
        return
    if ins.access == READ:
        counts.shared_load_requests += 1
    else:
        counts.shared_store_requests += 1
    # A wide access goes by halves or quarters of the warp, or twice that where pairs of lanes read as one.
    unit_bits = max(lowest_bit(ins.counted_size), 2)
    phase_lanes = _BANK_ROW_BYTES >> unit_bits
    may_pair = unit_bits > 2 and ins.access == READ and not ins.by_rows
    if may_pair and (m.lowest == m.highest or _paired(m, mask, 1) or _paired(m, mask, 2)):
        phase_lanes *= 2
    conflict_free = (m.highest >> 2) - (m.lowest >> 2) < 32 or (m.contiguous and ins.size == ins.counted_size)
    phase = (1 << phase_lanes) - 1
    while mask:
        if mask & phase:
            degree = 1 if conflict_free else _conflict_degree(m, mask & phase, ins.counted_offset, unit_bits)
            counts.shared_wavefronts += degree
            counts.shared_wavefronts_ideal += 1
        mask &= ~phase
        phase <<= phase_lanes


@jit
def reach_shared(m: Machine, ins: Instruction, mask: int) -> None:
    if _within_variable(m, m.lowest, m.highest, ins.size):
        base = as_block(m.block).shared
        for lane in range(warp_size()):
            m.host[lane] = base + _offset(m.address[lane])
    else:
        _reach_lane_by_lane(m, ins, mask)
        if m.stop != RUNNING:
            return
    m.shared_lanes, ins.segment = mask, (m.lowest & ((1 << RANK_SHIFT) - 1)) >> SEGMENT_BITS
    if m.counting and ins.counted_size:
        _count(m, ins, mask)

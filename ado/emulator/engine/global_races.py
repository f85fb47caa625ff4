"""Shadows global memory, to find races within a cluster and between clusters.

Each word has two entries of 32 bits: its last plain write, and one of the accesses that may run side by side
(reads, atomics and volatile stores). What an entry displaces goes to a table of spares, of fixed size.

Within a cluster, its clocks give the order. An event reaches other clusters by a fence and then a strong
write, which numbers it as released; a strong read moves a warp's horizon past all releases up to the
last write of that word.
"""

from typing import Any

from ado.emulator.engine.clocks import TIME_SHIFT, happened_before, may_race, pass_fence, pass_horizon, tick
from ado.emulator.engine.global_memory import buffer_at, offset_in_buffer
from ado.emulator.engine.intrinsics import as_cluster, as_event, as_warp, i32, i64, lowest_bit, warp_size
from ado.emulator.engine.lanes import fail, has, instruction_at, warp_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    EVENT_BYTES,
    EVENT_COUNT,
    GLOBAL_RACE,
    NO_GLOBAL_PROXY_FENCE,
    READ,
    RECENT_EVENTS,
    RUNNING,
    SPARE_COUNT,
    UPDATE,
    WARP_SIZE,
    Instruction,
    Lanes,
    Machine,
)
from ado.emulator.memory import WINDOW_BITS

# An entry is event | IDLE | the bytes of the word | lane. A spare has a tag above that.
EVENT_SHIFT = 10
_IDLE = 1 << 9  # A write that changed nothing, or whose value another thread wrote too.
_BYTES_SHIFT = 5
_BYTES = 0xF << _BYTES_SHIFT
_ENTRY = 0xFFFFFFFF


@inline
def _event(m: Machine, number: int) -> Any:
    return as_event(m.events + number * EVENT_BYTES)


@inline
def _maker(m: Machine, entry: int) -> Instruction:
    return instruction_at(m, _event(m, entry >> EVENT_SHIFT).pc + 0)


@inline
def _is_ours(m: Machine, event: Any) -> bool:
    return (event.cluster ^ as_cluster(m.cluster).number) & _ENTRY == 0


@inline
def _has_landed(m: Machine, event: Any) -> bool:
    """For an event of this cluster. A bulk store is not over until its warp has waited for it."""
    maker = instruction_at(m, event.pc + 0)
    if not maker.bulk or maker.access == READ:
        return True
    return event.time < warp_at(as_cluster(m.cluster), event.agent + 0).stores_landed


@jit
def _is_ordered(m: Machine, lane: int, entry: int) -> bool:
    event, warp = _event(m, entry >> EVENT_SHIFT), as_warp(m.warp)
    if 0 < event.released <= i64(warp.known)[m.clock_width - 1]:
        return True
    access = (event.time + 0) << TIME_SHIFT | event.agent * WARP_SIZE | entry & 31
    if not _is_ours(m, event) or not happened_before(as_cluster(m.cluster), warp, lane, access):
        return False
    return _has_landed(m, event)


@inline
def _event_now(m: Machine, ins: Instruction) -> int:
    """0 if the table is full."""
    cluster, warp = as_cluster(m.cluster), as_warp(m.warp)
    cluster.accessed = 1
    number = warp.recent_events[ins.pc % RECENT_EVENTS]
    if number and _event(m, number).pc == ins.pc and _event(m, number).time == cluster.time:
        return number
    if m.event_count == EVENT_COUNT:
        return 0
    number = warp.recent_events[ins.pc % RECENT_EVENTS] = m.event_count
    m.event_count += 1
    event = _event(m, number)
    event.cluster, event.agent, event.pc, event.time = cluster.number, warp.agent, ins.pc, cluster.time
    event.released = event.next = 0
    if warp.oldest_event:
        _event(m, warp.newest_event).next = number
    else:
        warp.oldest_event = number
    warp.newest_event = number
    return number


@inline
def _has_proxy_fence(m: Machine, event: Any) -> bool:
    """After the event. For one in another cluster, it must do that the kernel has any for global memory."""
    is_later = not _is_ours(m, event) or event.time < i64(as_cluster(m.cluster).proxied_global)[event.agent]
    return is_later and m.has_proxy_fence != 0


@jit
def _check(m: Machine, ins: Instruction, now: int, earlier: int, address: int) -> None:
    if not now & earlier & _BYTES or now & _IDLE:
        return
    other, lane, event = _maker(m, earlier), now & 31, _event(m, earlier >> EVENT_SHIFT)
    reads, was_read = ins.access == READ, other.access == READ
    if reads and (was_read or earlier & _IDLE):
        return
    address += lowest_bit((now & earlier & _BYTES) >> _BYTES_SHIFT)
    if _is_ordered(m, lane, earlier):
        if ins.bulk and not other.bulk and not was_read and not _has_proxy_fence(m, event):
            fail(m, NO_GLOBAL_PROXY_FENCE, ins, lane, address, earlier)
    elif not may_race(m, ins, other, event.agent + 0 if _is_ours(m, event) else -1):
        fail(m, GLOBAL_RACE, ins, lane, address, earlier)


@inline
def _is_seen(m: Machine, ins: Instruction, now: int, earlier: int) -> bool:
    """A read of a flag, or an atomic's result, comes after the strong writes whose value it gets."""
    looks = (
        ins.results_used if ins.access == UPDATE else ins.access == READ and ins.strong and not ins.volatile
    )
    return looks != 0 and earlier & _BYTES & ~now == 0 and _maker(m, earlier).access != READ


@inline
def _may_have_written(m: Machine, lane: int, entry: int) -> bool:
    return _is_ours(m, _event(m, entry >> EVENT_SHIFT)) or _is_ordered(m, lane, entry)


@jit
def _watch_word(m: Machine, ins: Instruction, now: int, address: int, writes: Lanes, reads: Lanes) -> None:
    index = ((address >> 2) + (address >> WINDOW_BITS) * 0x9E377) % SPARE_COUNT
    spares, tag, lane = (
        i64(m.spares + 16 * index),
        (address // (4 * SPARE_COUNT) & 0x7FFFFFFF) << 32,
        now & 31,
    )
    write, read = writes[0] & _ENTRY, reads[0] & _ENTRY
    spare_write = spares[0] & _ENTRY if write and spares[0] & ~_ENTRY == tag else 0
    spare_read = spares[1] & _ENTRY if read and spares[1] & ~_ENTRY == tag else 0
    for earlier in (write, spare_write, read, spare_read):
        if earlier:
            _check(m, ins, now, earlier, address)
    agreed = write & spare_write & _IDLE and write & spare_write & _BYTES
    if agreed and ins.access == READ:  # Any of the writers may read the value, but no stranger.
        is_stranger = not (_may_have_written(m, lane, write) or _may_have_written(m, lane, spare_write))
        _check(m, ins, now, write & ~_IDLE if is_stranger else 0, address)

    if ins.access == READ or ins.strong:
        if spare_read and _is_seen(m, ins, now, spare_read):
            spares[1] = 0
        if not read or _is_seen(m, ins, now, read):
            reads[0] = now
        elif read & _BYTES & ~now or not _is_ordered(m, lane, read):
            spares[1] = tag | now
        else:
            other = _maker(m, read)
            if other.access != ins.access or other.strong != ins.strong:
                spares[1] = tag | read
            reads[0] = now
    elif now & _IDLE and now & write & _BYTES:
        if (agreed or not write & _IDLE) and not _is_ordered(m, lane, write):
            writes[0], spares[0] = write | _IDLE, tag | now
    else:
        if write & _BYTES & ~now:
            spares[0] = tag | write
        elif spare_write and not spare_write & _BYTES & ~now:
            spares[0] = 0
        writes[0] = now


@inline
def _watch_fresh_words(m: Machine, own: int, idle: int, is_exclusive: bool, shift: int) -> bool:
    """The common case, in loops that vectorize: adjacent lanes are the first to touch their words."""
    buffer, start = buffer_at(m, m.watched[0]), offset_in_buffer(m.watched[0])
    writes, reads, earlier = i32(buffer.writes + start), i32(buffer.reads + start), 0
    for index in range(warp_size() << shift):
        earlier |= writes[index] | reads[index]
    target = writes if is_exclusive else reads
    for index in range(0 if earlier else warp_size() << shift):
        target[index] = own | index >> shift | (idle >> (index >> shift) & 1) * _IDLE
    return earlier == 0


def watch_global(m: Machine, ins: Instruction, mask: int) -> None:
    """Check the `watched` addresses of the access in hand. A write takes `changed_lanes`."""
    event, size = _event_now(m, ins) << EVENT_SHIFT, ins.size
    is_exclusive, idle = ins.access != READ and not ins.strong, 0 if ins.access == READ else ~m.changed_lanes
    is_whole = mask == ALL_LANES and m.contiguous and size >= 4
    if event and is_whole and _watch_fresh_words(m, event | _BYTES, idle, is_exclusive, lowest_bit(size) - 2):
        return
    while event and mask and m.stop == RUNNING:
        lane = lowest_bit(mask)
        mask &= mask - 1
        buffer, start = buffer_at(m, m.watched[lane]), offset_in_buffer(m.watched[lane])
        own, end = event | lane | (_IDLE if has(idle, lane) else 0), start + size if buffer.writes else 0
        while start < end:
            word = start & ~3
            now = own | ((1 << min(end - word, 4)) - (1 << (start & 3))) << _BYTES_SHIFT
            writes, reads = i32(buffer.writes + word), i32(buffer.reads + word)
            if writes[0] | reads[0]:
                address = m.watched[lane] - offset_in_buffer(m.watched[lane]) + word
                _watch_word(m, ins, now, address, writes, reads)
            elif is_exclusive:
                writes[0] = now
            else:
                reads[0] = now
            start = word + 4


@inline
def fence_for_gpu(m: Machine) -> None:
    if m.checking:
        cluster = as_cluster(m.cluster)
        cluster.has_fenced = 1
        pass_fence(m, cluster.fenced)


@jit
def _release_events(m: Machine) -> None:
    cluster, warp = as_cluster(m.cluster), as_warp(m.warp)
    number = m.releases + 1
    for agent in range(m.cluster_warps):
        known = tick(m) if agent == warp.agent else max(i64(warp.known)[agent], cluster.synced)
        other, limit = warp_at(cluster, agent), min(known, i64(cluster.fenced)[agent])
        following, kept = other.oldest_event, 0  # A bulk store that has not landed stays in the list.
        while following and _event(m, following).time < limit:
            event = _event(m, following)
            if not _has_landed(m, event):
                kept = following
            else:
                event.released, m.releases, m.signalled = number, number, 1
                if kept:
                    _event(m, kept).next = event.next
                else:
                    other.oldest_event = event.next
                other.newest_event = kept if following == other.newest_event else other.newest_event
            following = event.next + 0


@inline
def release_to_gpu(m: Machine, ins: Instruction) -> None:
    """After a strong write to global memory: it signals what came before it and has passed a fence."""
    if ins.publishes:
        fence_for_gpu(m)
    if as_cluster(m.cluster).has_fenced and m.checking:
        _release_events(m)
    if m.releases:
        pass_horizon(m, ins, m.releases)

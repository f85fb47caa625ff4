"""The first step of every memory instruction: check and count its addresses, and find their bytes."""

from ado.emulator.engine.global_memory import reach_global, reach_local
from ado.emulator.engine.intrinsics import commit, i64, lowest_bit, scratch, warp_size, wrapping_add
from ado.emulator.engine.lanes import fail, has, operand
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.shared_memory import reach_shared
from ado.emulator.engine.state import (
    ALL_LANES,
    CONSTANT,
    GENERIC,
    GLOBAL,
    LOCAL,
    MISALIGNED,
    RUNNING,
    SHARED,
    WARP_SIZE,
    Instruction,
    Machine,
)
from ado.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BITS


@jit
def _gather_addresses(m: Machine, ins: Instruction, mask: int) -> None:
    """Idle lanes take the address of the first active one, so that later loops can ignore the mask."""
    keep, window = -1, 0
    if ins.space > CONSTANT:
        keep, window = 0xFFFFFFFF, (SHARED_WINDOW if ins.space == SHARED else LOCAL_WINDOW) << WINDOW_BITS
    base, offset, size, addresses = operand(m, ins, ins.results), ins.offset, ins.size, scratch()
    first = (wrapping_add(base[lowest_bit(mask)], offset) & keep) + window
    lowest, highest, any_bits, strays, size_bits = first, first, 0, 0, lowest_bit(size)
    for lane in range(warp_size()):
        own = (wrapping_add(base[lane], offset) & keep) + window
        address = own if has(mask, lane) else first
        addresses[lane] = address
        lowest, highest = min(lowest, address), max(highest, address)
        any_bits |= address
        strays |= address ^ (first + (lane << size_bits))
    commit(i64(m.address.ctypes.data), addresses, ALL_LANES)
    m.lowest, m.highest, m.contiguous = lowest, highest, strays == 0
    if any_bits & (size - 1):
        for lane in range(WARP_SIZE):
            if has(mask, lane) and m.address[lane] & (size - 1):
                fail(m, MISALIGNED, ins, lane, m.address[lane], size)
                return


@inline
def _space_of(address: int) -> int:
    window = address >> WINDOW_BITS
    return SHARED if window == SHARED_WINDOW else LOCAL if window == LOCAL_WINDOW else GLOBAL


@inline
def _reach(m: Machine, ins: Instruction, mask: int, space: int) -> None:
    if space == SHARED:
        reach_shared(m, ins, mask)
    elif space >= LOCAL:
        reach_local(m, ins, mask)
    else:
        reach_global(m, ins, mask)


@jit
def _reach_each_space(m: Machine, ins: Instruction, mask: int) -> None:
    hosts, host = scratch(), i64(m.host.ctypes.data)
    for lane in range(WARP_SIZE):
        hosts[lane] = m.proxy
    while mask and m.stop == RUNNING:
        _gather_addresses(m, ins, mask)
        space, lanes = _space_of(m.address[lowest_bit(mask)]), 0
        for lane in range(WARP_SIZE):
            lanes |= (has(mask, lane) and _space_of(m.address[lane]) == space) << lane
        _gather_addresses(m, ins, lanes)
        _reach(m, ins, lanes, space)
        commit(hosts, host, lanes)
        mask ^= lanes
    commit(host, hosts, ALL_LANES)
    m.lowest, m.highest, m.contiguous = 0, 1, 0  # No short cut applies.


def resolve(m: Machine, ins: Instruction, mask: int) -> None:
    """Set `host`, which is safe to read in all lanes, or stop the launch. The address is the first source."""
    m.shared_lanes = m.global_lanes = m.watched_lanes = m.unwritten_lanes = 0
    _gather_addresses(m, ins, mask)
    if m.stop != RUNNING:
        return
    if ins.space == GENERIC and m.lowest >> WINDOW_BITS != m.highest >> WINDOW_BITS:
        _reach_each_space(m, ins, mask)
    else:
        _reach(m, ins, mask, _space_of(m.lowest) if ins.space == GENERIC else ins.space)

"""Runs one warp for a while.

Each lane has its own pc, and those at the lowest run first. With code in topological order, that
reconverges them as early as can be. Lanes that spin give way to the rest, as they do since Volta.
"""

from ado.emulator.engine.intrinsics import (
    as_block,
    as_instruction,
    as_warp,
    call,
    copy_bytes,
    i64,
    lowest_bit,
    popcount,
    set_rounding,
    true_lanes,
    warp_size,
)
from ado.emulator.engine.lanes import counts_of, has, instruction_at, operand, register, set_lanes
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    BLOCK_SLOTS,
    BRANCH,
    COLLECTIVE,
    DOWNWARD,
    INSTRUCTION_BYTES,
    MAX_INSTRUCTIONS,
    NO_GUARD,
    PLAIN,
    ROUNDED,
    RUNNING,
    SLOT_BYTES,
    TOWARD_ZERO,
    WARP_SIZE,
    Instruction,
    Machine,
    Warp,
)

_ITERATIONS_PER_TURN = 16
_PATIENCE = 1024  # Polling iterations without progress, after which any loop is taken for a spin-wait.
_FIRST_EXCHANGE_SLOT = len(BLOCK_SLOTS)


@inline
def _lowest_pc(warp: Warp, lanes: int) -> int:
    lowest = MAX_INSTRUCTIONS
    for lane in range(warp_size()):
        lowest = min(lowest, warp.pc[lane] | (0 if has(lanes, lane) else MAX_INSTRUCTIONS))
    return lowest


@inline
def _lanes_at_pc(warp: Warp, pc: int) -> int:
    lanes = 0
    for lane in range(warp_size()):
        lanes |= (warp.pc[lane] == pc) << lane
    return lanes


@jit
def move_lanes(warp: Warp, pc: int, lanes: int) -> None:
    set_lanes(i64(warp.pc.ctypes.data), pc, lanes)


@jit
def note_bypass(m: Machine, ins: Instruction, mask: int) -> None:
    """This step follows barriers that need not have run. If one is waiting, these lanes went around it."""
    as_block(m.block).bypassed |= ins.follows
    set_lanes(i64(as_warp(m.warp).bypassed.ctypes.data), ins.pc, mask)


@jit
def _is_spinning(m: Machine, warp: Warp) -> bool:
    """At the end of an iteration that polled memory: did it see just what the one before saw?"""
    warp.idle_polls = warp.idle_polls + 1 if warp.seen_progress == m.progress else 0
    spinning = warp.polled == warp.last_polled or warp.idle_polls >= _PATIENCE
    if spinning:
        m.spun |= warp.polled_global
    warp.seen_progress, warp.last_polled = m.progress, warp.polled
    warp.polls = warp.polled = warp.polled_global = 0
    return spinning


@inline
def _all_present(m: Machine, ins: Instruction, mask: int, live: int) -> bool:
    if mask == live:
        return True
    members, needed = operand(m, ins, ins.operand_count - 1), 0
    for lane in range(warp_size()):
        needed |= members[lane] & -((mask >> lane) & 1)
    return needed & live & ~mask == 0


def rendezvous(m: Machine, ins: Instruction, mask: int) -> None:
    """Wait at a warp-level instruction, whose last operand names the lanes to wait for.

    They may come to another instruction of the same kind, so each lane's operands are gathered by its own pc.
    """
    warp = as_warp(m.warp)
    group = ready = 0
    warp.at_collective |= mask
    for lane in range(WARP_SIZE):
        if has(warp.at_collective, lane):
            own = instruction_at(m, warp.pc[lane])
            group |= (own.handler == ins.handler and own.mode == ins.mode) << lane
    for lane in range(WARP_SIZE):
        if has(group, lane):
            members = operand(m, instruction_at(m, warp.pc[lane]), ins.operand_count - 1)[lane]
            ready |= (members & warp.live & ~group == 0) << lane
    if not ready:
        return

    copy_bytes(m.proxy, m.code + ins.pc * INSTRUCTION_BYTES, INSTRUCTION_BYTES)
    proxy = as_instruction(m.proxy)
    for index in range(ins.operand_count):
        proxy.operands[index] = -(_FIRST_EXCHANGE_SLOT + index + 1) * SLOT_BYTES
        for lane in range(WARP_SIZE):
            own = instruction_at(m, warp.pc[lane] if has(ready, lane) else ins.pc)
            operand(m, proxy, index)[lane] = operand(m, own, index)[lane]
    call(ins.handler, m, proxy, ready)
    warp.at_collective &= ~ready
    while ready:
        lane = lowest_bit(ready)
        own = instruction_at(m, warp.pc[lane])
        lanes = ready & _lanes_at_pc(warp, own.pc)
        own.executed += 1
        own.lanes += popcount(lanes)
        own.threads += popcount(lanes)
        for lane in range(WARP_SIZE):
            for index in range(ins.results if has(lanes, lane) else 0):
                operand(m, own, index)[lane] = operand(m, proxy, index)[lane]
        move_lanes(warp, own.pc + 1, lanes)
        ready ^= lanes


@inline
def _run_group(m: Machine, warp: Warp, pc: int, active: int, meet: int, turns: int) -> int:
    """Run the lanes at `pc` until they split, wait, or reach others at `meet`. Returns the turns left."""
    block, width, executed = as_block(m.block), popcount(active), 0
    while pc < meet and m.stop == RUNNING:
        ins = instruction_at(m, pc)
        flow, mask = ins.flow, active
        executed += 1
        if ins.guard != NO_GUARD:
            mask &= true_lanes(register(m, ins.guard)) ^ ins.guard_flip
        if block.tainted:
            call(m.propagate, m, ins, active)
            if m.stop != RUNNING:
                break
        pc += 1
        if flow == COLLECTIVE and not _all_present(m, ins, mask, warp.live):
            move_lanes(warp, pc, active)
            move_lanes(warp, pc - 1, mask)
            call(m.rendezvous, m, ins, mask)
            active = 0
            break
        ins.executed += 1
        ins.lanes += width
        ins.threads += popcount(mask)
        if flow == BRANCH and ins.follows:
            note_bypass(m, ins, active)
        if not mask:
            continue
        if flow == PLAIN or flow == COLLECTIVE:  # noqa: SIM109
            call(ins.handler, m, ins, mask)
        elif flow == BRANCH:
            if ins.target < pc:
                if warp.polls and _is_spinning(m, warp):
                    warp.yielded |= mask
                    meet = 0
                else:
                    turns -= 1
                    meet = meet if turns else 0
            if mask != active:
                counts_of(m, ins).divergent_branches += 1
                move_lanes(warp, ins.target, mask)
                active ^= mask
                break
            pc = ins.target
        elif flow == ROUNDED:
            set_rounding(0 if ins.rounding == TOWARD_ZERO else 3 if ins.rounding == DOWNWARD else 2)
            call(ins.handler, m, ins, mask)
            set_rounding(1)
        else:
            move_lanes(warp, pc, active)
            call(ins.handler, m, ins, mask)
            active = 0
            break
    if active:
        move_lanes(warp, pc, active)
    m.executed += executed
    return turns


@jit
def run_warp(m: Machine, warp: Warp) -> None:
    m.registers = warp.registers
    warp.yielded = 0
    turns = _ITERATIONS_PER_TURN
    while turns > 0 and m.stop == RUNNING:
        ready = warp.live & ~(warp.at_barrier | warp.at_collective | warp.yielded) & ALL_LANES
        if not ready:
            return
        pc = warp.pc[lowest_bit(ready)]
        active, meet = _lanes_at_pc(warp, pc) & ready, MAX_INSTRUCTIONS
        if active != ready:
            pc = _lowest_pc(warp, ready)
            active = _lanes_at_pc(warp, pc) & ready
            meet = _lowest_pc(warp, ready ^ active)
        turns = _run_group(m, warp, pc, active, meet, turns)

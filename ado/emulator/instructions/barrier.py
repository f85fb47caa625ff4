"""Barriers of blocks and of clusters, and the exit of threads, which can complete one.

A warp arrives when all its live lanes have. Without a thread count, a barrier waits for every live warp.
"""

from typing import Any

from ado.emulator.engine.clocks import TIME_SHIFT, merge, publish, tick
from ado.emulator.engine.intrinsics import (
    as_barrier,
    as_block,
    as_cluster,
    as_warp,
    copy_bytes,
    i64,
    lowest_bit,
    popcount,
    true_lanes,
)
from ado.emulator.engine.lanes import block_at, fail, has, instruction_at, operand, set_lanes, warp_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    BAD_BARRIER,
    BAD_OPERAND,
    BAD_THREAD_COUNT,
    BARRIER_BYTES,
    CONTROL,
    EARLY_EXIT,
    NAMED_BARRIERS,
    NO_FAULT,
    SKIPPED_BARRIER,
    SPLIT_BARRIER,
    UNPAIRED_BARRIER,
    WARP_SIZE,
    Block,
    Instruction,
    Machine,
    Warp,
)
from ado.emulator.instructions.access import site_of
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import CONTROL_PIPE, Constant, Cost

_ARRIVE, _WAIT, _WAIT_FOR_WARPGROUP = range(3)
_REDUCTIONS = _COUNT, _ALL, _ANY = range(3)
_COST = Cost("control", "barriers", per_warp=1)


@inline
def _barrier(block: Block, number: int) -> Any:
    return as_barrier(block.barriers + number * BARRIER_BYTES)


@inline
def _needs_clock(m: Machine, barrier: Any) -> bool:
    """Otherwise one number says that all before it is ordered, which is quicker."""
    return barrier.expected | m.by_clocks | m.releases != 0


@jit
def _blame(m: Machine, fault: int, skipped: Instruction, thread: int, went_to: int) -> None:
    is_first = m.fault == NO_FAULT
    fail(m, fault, skipped, 0, 0, went_to)
    if is_first:
        m.fault_thread = thread


@jit
def _check_bypasses(m: Machine, ins: Instruction) -> None:
    """Has a thread exited by way of code that comes after this barrier?"""
    block = as_block(m.block)
    for index in range(m.warp_count):
        warp = warp_at(block, index)
        for lane in range(WARP_SIZE):
            pc = warp.bypassed[lane]
            if pc and not has(warp.live, lane) and instruction_at(m, pc).follows & ins.barrier_bit:
                _blame(m, SKIPPED_BARRIER, ins, index * WARP_SIZE + lane, pc)
            warp.bypassed[lane] = 0
    block.bypassed = 0


@jit
def _release(m: Machine, number: int, whole: bool) -> None:
    block = as_block(m.block)
    barrier = _barrier(block, number)
    if whole and block.bypassed:
        _check_bypasses(m, instruction_at(m, barrier.pc))
    if whole and m.by_clocks:
        merge(m, barrier.clock, block.departed)
    all_waited = True
    for index in range(m.warp_count):
        warp = warp_at(block, index)
        if has(barrier.warps, index) and warp.waiting[number]:
            warp.at_barrier &= ~warp.waiting[number]
            warp.waiting[number] = 0
            warp.barrier_votes, warp.barrier_voters = barrier.votes, barrier.voters
            if m.checking and _needs_clock(m, barrier):
                merge(m, warp.known, barrier.clock)
        elif warp.live:
            all_waited = False
    if all_waited and m.checking and not m.by_clocks:
        as_cluster(m.cluster).synced = tick(m)
    barrier.warps = barrier.votes = barrier.voters = 0
    block.busy_barriers &= ~(1 << number)
    for index in range(m.warp_count if barrier.expected else 0):
        if warp_at(block, index).arrived[number]:  # Part of a warp is early for the next round.
            block.busy_barriers |= 1 << number


@jit
def _settle(m: Machine, warp: Warp, number: int) -> None:
    """After lanes of this warp have arrived or exited."""
    block = as_block(m.block)
    barrier = _barrier(block, number)
    if warp.arrived[number] and not warp.live & ~warp.arrived[number]:
        warp.arrived[number] = 0
        barrier.warps |= 1 << warp.index
        if m.checking and _needs_clock(m, barrier):
            publish(m, warp, barrier.clock)
    whole = barrier.expected == 0 or barrier.expected == m.warp_count
    if barrier.warps and popcount(barrier.warps) >= (block.live_warps if whole else barrier.expected):
        _release(m, number, whole)


@jit
def _check_same_barrier(m: Machine, ins: Instruction, barrier: Any, thread: int) -> None:
    """Whole warps may wait in the two arms of an `if`, which a GPU allows. Other splits are bugs."""
    other, warp = instruction_at(m, barrier.pc), as_warp(m.warp)
    if other.site == ins.site or not (other.site and ins.site):
        return
    if other.follows & ins.barrier_bit:
        _blame(m, SPLIT_BARRIER, ins, barrier.thread, other.pc)
    elif ins.follows & other.barrier_bit or (ins.flag and other.flag and warp.arrived[0]):
        _blame(m, SPLIT_BARRIER, other, thread, ins.pc)


def arrive(m: Machine, ins: Instruction, mask: int) -> None:
    """The operands: the barrier's number, its thread count or 0, and a vote. `flag` is .aligned."""
    block, warp, lane = as_block(m.block), as_warp(m.warp), lowest_bit(mask)
    number, thread = operand(m, ins, 0)[lane] & (NAMED_BARRIERS - 1), warp.index * WARP_SIZE + lane
    if ins.mode == _WAIT_FOR_WARPGROUP:
        number = NAMED_BARRIERS + warp.index // 4
    named, threads = operand(m, ins, 0)[lane] & 0xFFFFFFFF, operand(m, ins, 1)[lane] & 0xFFFFFFFF
    if named >= NAMED_BARRIERS:
        fail(m, BAD_OPERAND, ins, lane, named, BAD_BARRIER)
    elif threads % WARP_SIZE and threads != m.threads:
        fail(m, BAD_OPERAND, ins, lane, threads, BAD_THREAD_COUNT)
    barrier = _barrier(block, number)
    if has(block.busy_barriers, number) and barrier.pc != ins.pc and ins.barrier_bit and not barrier.expected:
        _check_same_barrier(m, ins, barrier, thread)
    block.busy_barriers |= 1 << number
    barrier.pc, barrier.thread = ins.pc, thread
    barrier.expected = (threads + WARP_SIZE - 1) // WARP_SIZE
    barrier.votes += popcount(true_lanes(operand(m, ins, 2)) & mask)
    barrier.voters += popcount(mask)
    warp.arrived[number] |= mask
    if ins.mode != _ARRIVE:
        warp.waiting[number] |= mask
        warp.at_barrier |= mask
    _settle(m, warp, number)


def read_votes(m: Machine, ins: Instruction, mask: int) -> None:
    votes, voters = as_warp(m.warp).barrier_votes, as_warp(m.warp).barrier_voters
    verdict = votes == voters if ins.mode == _ALL else votes > 0
    set_lanes(operand(m, ins, 0), votes if ins.mode == _COUNT else 1 if verdict else 0, mask)


@jit
def _settle_cluster(m: Machine) -> None:
    cluster = as_cluster(m.cluster)
    arrivals = 0
    for agent in range(m.cluster_warps):
        warp = warp_at(cluster, agent)
        arrivals |= warp.cluster_arrived
        if warp.live & ~warp.cluster_arrived:
            return
    if not arrivals:
        return
    for agent in range(m.cluster_warps):
        warp = warp_at(cluster, agent)
        warp.at_barrier &= ~warp.cluster_waiting
        warp.cluster_arrived = warp.cluster_waiting = 0
    for rank in range(m.cluster_size):
        merge(m, cluster.arriving, block_at(cluster, rank).departed)
    copy_bytes(cluster.arrived, cluster.arriving, 8 * m.clock_width)
    cluster.barrier_phases += 1


def arrive_in_cluster(m: Machine, ins: Instruction, mask: int) -> None:
    warp = as_warp(m.warp)
    if mask & warp.cluster_owed:
        fail(m, BAD_OPERAND, ins, lowest_bit(mask & warp.cluster_owed), 0, UNPAIRED_BARRIER)
    warp.cluster_owed |= mask
    warp.cluster_arrived |= mask
    if m.checking:
        publish(m, warp, as_cluster(m.cluster).arriving)
    _settle_cluster(m)


def wait_for_cluster(m: Machine, ins: Instruction, mask: int) -> None:
    warp = as_warp(m.warp)
    if mask & ~warp.cluster_owed:
        fail(m, BAD_OPERAND, ins, lowest_bit(mask & ~warp.cluster_owed), 0, UNPAIRED_BARRIER)
    warp.cluster_owed &= ~mask
    warp.cluster_waiting |= mask & warp.cluster_arrived
    warp.at_barrier |= warp.cluster_waiting


def learn_from_cluster(m: Machine, ins: Instruction, mask: int) -> None:
    merge(m, as_warp(m.warp).known, as_cluster(m.cluster).arrived)


@jit
def _check_departure(m: Machine, ins: Instruction, lane: int) -> None:
    """A block's shared memory goes with its last thread, so all use of it must be known to be over."""
    block, started = as_block(m.block), as_cluster(m.cluster).started
    for agent in range(m.clock_width - 1):
        visit = i64(block.visits)[agent]
        if visit >> TIME_SHIFT >= max(started, i64(block.departed)[agent]):
            fail(m, EARLY_EXIT, ins, lane, 0, visit)


def exit_threads(m: Machine, ins: Instruction, mask: int) -> None:
    block, warp = as_block(m.block), as_warp(m.warp)
    warp.live &= ~mask
    warp.at_collective = 0  # Those that waited for these lanes try again.
    block.live_warps -= warp.live == 0
    as_cluster(m.cluster).live_blocks -= block.live_warps == 0
    m.progress += 1
    if m.by_clocks and m.checking:
        publish(m, warp, block.departed)
        if not block.live_warps:
            _check_departure(m, ins, lowest_bit(mask))
    if m.by_clocks:
        _settle_cluster(m)
    busy = block.busy_barriers
    while busy:
        _settle(m, warp, lowest_bit(busy))
        busy &= busy - 1


@instruction("bar", "barrier")
def decode_barrier(op: Op) -> None:
    op.take("cta")
    kind, aligned = op.need("sync", "arrive", "red"), op.has("aligned") or op.name == "bar"
    operands = op.operands[1:-1] if kind == "red" else op.operands
    number, *count = (op.source(operand) for operand in operands)
    vote = op.source(op.operands[-1]) if kind == "red" else Constant(0)
    sources = [number, count[0] if count else Constant(0), vote]
    mode = _ARRIVE if kind == "arrive" else _WAIT
    step = op.emit(arrive, [], sources, _COST, CONTROL, mode=mode, flag=aligned, site=site_of(op))
    step.whole_block_barrier = number == Constant(0) and not count
    if kind == "red":
        reduction = ("popc", "and", "or").index(op.need("popc", "and", "or"))
        op.emit(read_votes, [op.result(op.operands[0])], [], mode=_REDUCTIONS[reduction])


def emit_warpgroup_barrier(op: Op) -> None:
    op.emit(
        arrive,
        [],
        [Constant(0), Constant(4 * WARP_SIZE), Constant(0)],
        None,
        CONTROL,
        mode=_WAIT_FOR_WARPGROUP,
    )


@instruction("barrier.cluster")
def decode_cluster_barrier(op: Op) -> None:
    """A relaxed arrival orders too, since fences are what usually come before one."""
    op.ignore("release", "relaxed", "acquire", "aligned")
    if op.need("arrive", "wait") == "arrive":
        op.emit(arrive_in_cluster, [], [], CONTROL_PIPE, releases=True)
    else:
        op.emit(wait_for_cluster, [], [], _COST, CONTROL)
        op.emit(learn_from_cluster, [], [])

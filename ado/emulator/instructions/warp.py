"""Shuffles, votes, matches and reductions. Each waits for the lanes named by its last operand."""

from ado.emulator.engine.clocks import synchronize_lanes
from ado.emulator.engine.intrinsics import as_block, commit, lowest_bit, scratch, true_lanes, warp_size
from ado.emulator.engine.lanes import fail, has, operand, set_lanes
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    BY_HANDLER,
    COLLECTIVE,
    OUTSIDE_MASK,
    WARP_SIZE,
    Instruction,
    Lanes,
    Machine,
)
from ado.emulator.engine.taint import begin_tainting, set_taint, taint_of
from ado.emulator.instructions.atomic import OPERATIONS, combine_integers
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import ALU, CONTROL_PIPE, LSU, Constant, Cost, Register

_SHUFFLES = _UP, _DOWN, _BUTTERFLY, _INDEX = range(4)
_VOTES = _ALL, _ANY, _UNIFORM, _BALLOT = range(4)


@inline
def _meet(m: Machine, ins: Instruction, mask: int) -> None:
    members, named = operand(m, ins, ins.operand_count - 1), 0
    for lane in range(warp_size()):
        named |= members[lane] & (1 << lane)
    if mask & ~named:
        lane = lowest_bit(mask & ~named)
        fail(m, OUTSIDE_MASK, ins, lane, 0, members[lane] & ALL_LANES)
    synchronize_lanes(m, mask)


def synchronize(m: Machine, ins: Instruction, mask: int) -> None:
    _meet(m, ins, mask)


def active_mask(m: Machine, ins: Instruction, mask: int) -> None:
    set_lanes(operand(m, ins, 0), mask, mask)


@jit
def _shuffle_taint(m: Machine, ins: Instruction, origins: Lanes, mask: int, absent: int) -> None:
    begin_tainting(m)
    taint, lanes = taint_of(m, ins, 2), 0
    for lane in range(WARP_SIZE):
        lanes |= has(taint & mask, origins[lane]) << lane
    origin = taint & ~ALL_LANES if lanes else ins.pc << WARP_SIZE
    set_taint(m, ins, 0, mask, origin | lanes | absent)
    set_taint(m, ins, 1, mask, 0)


def shuffle(m: Machine, ins: Instruction, mask: int) -> None:
    a, b, c, mode = operand(m, ins, 2), operand(m, ins, 3), operand(m, ins, 4), ins.mode
    origins, in_range, values = scratch(), scratch(), scratch()
    for lane in range(warp_size()):
        amount, segment = b[lane] & 31, (c[lane] >> 8) & 31
        bound = lane & segment | c[lane] & 31 & ~segment
        origin = lane & segment | amount & ~segment if mode == _INDEX else lane ^ amount
        origin = lane - amount if mode == _UP else lane + amount if mode == _DOWN else origin
        valid = origin >= bound if mode == _UP else origin <= bound
        origins[lane], in_range[lane] = origin if valid else lane, valid
    members, absent = operand(m, ins, 5), 0
    for lane in range(WARP_SIZE):
        is_there = has(mask & members[lane], origins[lane])
        values[lane] = a[origins[lane]] if is_there else 0  # PTX leaves that undefined.
        absent |= (not is_there) << lane
    if as_block(m.block).tainted or (absent & mask and m.checking):
        _shuffle_taint(m, ins, origins, mask, absent)
    commit(operand(m, ins, 0), values, mask)
    commit(operand(m, ins, 1), in_range, mask)
    _meet(m, ins, mask)


def vote(m: Machine, ins: Instruction, mask: int) -> None:
    ballot, members, values, mode = true_lanes(operand(m, ins, 1)), operand(m, ins, 2), scratch(), ins.mode
    for lane in range(warp_size()):
        voters = members[lane] & mask
        ayes = ballot & voters
        verdict = ayes != 0 if mode == _ANY else (ayes == voters) | ((mode == _UNIFORM) & (ayes == 0))
        values[lane] = ayes if mode == _BALLOT else 1 if verdict else 0
    commit(operand(m, ins, 0), values, mask)
    _meet(m, ins, mask)


def match(m: Machine, ins: Instruction, mask: int) -> None:
    """`mode` is 1 for .all."""
    a, members, values, unanimous = operand(m, ins, 2), operand(m, ins, 3), scratch(), scratch()
    for lane in range(WARP_SIZE):
        same = 0
        for other in range(warp_size()):
            same |= ((a[other] ^ a[lane]) & ins.mask == 0) << other
        voters = members[lane] & mask
        unanimous[lane] = same & voters == voters
        values[lane] = 0 if ins.mode and not unanimous[lane] else same & voters
    commit(operand(m, ins, 0), values, mask)
    commit(operand(m, ins, 1), unanimous, mask)
    _meet(m, ins, mask)


def reduce(m: Machine, ins: Instruction, mask: int) -> None:
    a, members, left = operand(m, ins, 1), operand(m, ins, 2), mask
    while left:
        first = lowest_bit(left)
        group, total = members[first] & left | 1 << first, a[first]
        for lane in range(first + 1, WARP_SIZE):
            if has(group, lane):
                total = combine_integers(ins, total, a[lane])
        set_lanes(operand(m, ins, 0), total, group)
        left &= ~group
    _meet(m, ins, mask)


def elect(m: Machine, ins: Instruction, mask: int) -> None:
    leader = lowest_bit(mask)
    set_lanes(operand(m, ins, 0), leader, mask)
    set_lanes(operand(m, ins, 1), 0, mask)
    operand(m, ins, 1)[leader] = 1
    _meet(m, ins, mask)


def converge(op: Op, cost: Cost | None = None) -> None:
    """For the .sync.aligned instructions, which take the whole warp."""
    op.emit(synchronize, [], [Constant(ALL_LANES)], cost, COLLECTIVE)


def _pair(op: Op) -> list[Register]:
    """The results d|p, of which p is optional."""
    return [op.result(item) for item in (*op.vector(0), "_")[:2]]


@instruction("bar.warp.sync")
def decode_synchronize(op: Op) -> None:
    op.emit(synchronize, [], [op.source(op.operands[0])], CONTROL_PIPE, COLLECTIVE)


@instruction("activemask")
def decode_active_mask(op: Op) -> None:
    op.simple(active_mask, 0, ALU)


@instruction("shfl.sync")
def decode_shuffle(op: Op) -> None:
    names = ("up", "down", "bfly", "idx")
    a, b, c, members = op.sources()
    mode = _SHUFFLES[names.index(op.need(*names))]
    op.emit(shuffle, _pair(op), [a, b, c, members], LSU, COLLECTIVE, mode=mode, taint=BY_HANDLER)


@instruction("vote.sync")
def decode_vote(op: Op) -> None:
    names = ("all", "any", "uni", "ballot")
    op.simple(vote, 2, ALU, flow=COLLECTIVE, mode=_VOTES[names.index(op.need(*names))])


@instruction("match")
def decode_match(op: Op) -> None:
    op.need("sync")
    a, members = op.sources()
    op.emit(
        match,
        _pair(op),
        [a, members],
        ALU,
        COLLECTIVE,
        mode=op.need("any", "all") == "all",
        **op.type.fields(),
    )


@instruction("redux.sync", types=["u32", "s32", "b32"])
def decode_reduce(op: Op) -> None:
    op.simple(
        reduce, 2, ALU, flow=COLLECTIVE, mode=OPERATIONS[op.need("add", "min", "max", "and", "or", "xor")]
    )


@instruction("elect.sync")
def decode_elect(op: Op) -> None:
    op.emit(elect, _pair(op), op.sources(), ALU, COLLECTIVE)

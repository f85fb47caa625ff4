"""Decodes a kernel and what it calls into one table of instructions, with a slot for each register."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ado.emulator import instructions
from ado.emulator.engine import state
from ado.emulator.engine.native import address_of
from ado.emulator.engine.state import FRAME, LOCAL, READ
from ado.emulator.errors import UnsupportedError
from ado.emulator.program.context import Context, Routine
from ado.emulator.program.dataflow import mark_flag_reads, mark_peeks, watch_indices
from ado.emulator.program.decoding import Op
from ado.emulator.program.layout import BasicBlock, lay_out, loops
from ado.emulator.program.merging import mark_split_accesses, merge_shared_accesses
from ado.emulator.program.steps import (
    STACK_POINTER,
    THREAD_REGISTERS,
    CodeAddress,
    Constant,
    Listing,
    Register,
    Special,
    Step,
    Value,
)
from ado.emulator.program.storage import stack_bytes
from ado.emulator.ptx.syntax import Location, Scope, Statement

PINNED = {register: slot for slot, register in enumerate((STACK_POINTER, *map(Register, THREAD_REGISTERS)))}
_FIRST_CONSTANT = len(state.BLOCK_SLOTS) + state.EXCHANGE_SLOTS


@dataclass
class Program:
    context: Context
    steps: list[Step]
    code: np.ndarray
    entry: int
    constants: dict[Value, int]
    """The slot of each in the constant pool, which grows downward."""
    slot_count: int
    stack_bytes: int
    tag_count: int
    long_operands: list[np.ndarray]
    """The code has only their addresses."""

    @property
    def pool_slots(self) -> int:
        return max(_FIRST_CONSTANT, max(self.constants.values()) + 1)


def assemble(context: Context, watches_indices: bool) -> Program:
    # Decode everything before compiling anything, so that a refusal comes at once.
    listings = {name: _decode(context, routine) for name, routine in context.routines.items()}
    steps: list[Step] = []
    entries: dict[str, int] = {}
    placed: list[tuple[Step, dict[Register, int], dict[str, int]]] = []
    slot_count, barrier_bits = len(PINNED), (1 << bit for bit in range(63))
    tags: dict[tuple[Value, bool], int] = {}
    opcodes = {item.opcode for listing in listings.values() for item in listing if isinstance(item, Step)}
    has_fence = any(opcode.startswith(("fence", "membar")) for opcode in opcodes)
    has_bulk_stores = any(".bulk_group" in opcode for opcode in opcodes)
    for name, listing in listings.items():
        # In a debug build, ptxas waits after each wgmma.
        guarded = listing if context.unit.is_debug else instructions.guard_registers(listing, tags)
        guarded = instructions.finish_stores(guarded) if has_bulk_stores else guarded
        blocks = lay_out(watch_indices(guarded) if watches_indices else guarded)
        mark_flag_reads(blocks, has_fence, is_called=name != context.kernel.name)
        mark_peeks(blocks)
        mark_barriers(blocks, barrier_bits)
        merge_shared_accesses(blocks)
        mark_split_accesses(blocks)
        _mark_used_results([step for block in blocks for step in block.steps])
        slots, labels = assign_slots(blocks, PINNED, slot_count), {}
        slot_count = max(slot_count, max(slots.values()) + 1)
        entries[name] = len(steps)
        for block in blocks:
            labels.update(dict.fromkeys(block.labels, len(steps)))
            steps += block.steps
            placed += [(step, slots, labels) for step in block.steps]
    if len(steps) >= state.MAX_INSTRUCTIONS:
        raise UnsupportedError(f"{context.kernel.name} is too long to emulate: {len(steps)} instructions")

    constants: dict[Value, int] = {Special(name): slot for slot, name in enumerate(state.BLOCK_SLOTS)}
    rows = [_encode(step, slots, labels, entries, constants) for step, slots, labels in placed]
    code, long_operands = _tabulate(rows)
    entry, stack = entries[context.kernel.name], stack_bytes(context.frames)
    return Program(context, steps, code, entry, constants, slot_count, stack, len(tags), long_operands)


def _decode(context: Context, routine: Routine) -> Listing:
    listing: Listing = []
    statements = [item for item in routine.body.statements if not isinstance(item, str)]
    location = statements[-1].location if statements else Location(None)
    final = Statement("ret", "", None, Scope(0), location, routine.function.ptx_line)
    if routine.function.is_kernel:
        instructions.begin_kernel(Op(context, routine, final, listing))
    for item in (*routine.body.statements, final):
        if isinstance(item, str):
            listing.append(item)
        else:
            Op(context, routine, item, listing).decode()
    return listing


def _mark_used_results(steps: list[Step]) -> None:
    """An atomic whose result nothing reads cannot be what a loop waits on."""
    used = {source for step in steps for source in step.sources}
    for step in steps:
        if step.fields.get("access") == state.UPDATE:
            step.fields["results_used"] = not used.isdisjoint(step.results)


def _encode(
    step: Step,
    slots: dict[Register, int],
    labels: dict[str, int],
    entries: dict[str, int],
    constants: dict[Value, int],
) -> tuple[dict[str, int], list[int]]:
    def offset(value: Value) -> int:
        if isinstance(value, Register):
            return slots[value] * state.SLOT_BYTES
        if isinstance(value, CodeAddress):
            value = Constant(labels[value.label])
        return -(constants.setdefault(value, len(constants) + state.EXCHANGE_SLOTS) + 1) * state.SLOT_BYTES

    operands = [offset(value) for value in (*step.results, *step.sources)]
    fields = step.fields | {
        "handler": address_of(step.handler) if step.handler else 0,
        "flow": step.flow,
        "guard": offset(step.guard) if step.guard else state.NO_GUARD,
        "guard_flip": state.ALL_LANES if step.guard_negated else 0,
        "results": len(step.results),
        "operand_count": len(operands),
    }
    if step.target:
        fields["target"] = (entries if step.is_call else labels)[step.target]
    if step.table is not None:
        fields["table"] = step.table.ctypes.data
    return fields, operands


def _tabulate(rows: list[tuple[dict[str, int], list[int]]]) -> tuple[np.ndarray, list[np.ndarray]]:
    code = np.zeros(len(rows), state.INSTRUCTION)
    columns: dict[str, dict[int, int]] = defaultdict(dict)
    for pc, (fields, _) in enumerate(rows):
        for name, value in fields.items():
            if value:
                columns[name][pc] = value % 2**64
    for name, column in columns.items():
        code[name].view(np.uint64)[list(column)] = np.array(list(column.values()), np.uint64)
    code["operands"] = [(operands + [0] * state.MAX_OPERANDS)[: state.MAX_OPERANDS] for _, operands in rows]
    code["pc"] = np.arange(len(rows))
    long = {pc: np.array(row, np.int32) for pc, (_, row) in enumerate(rows) if len(row) > state.MAX_OPERANDS}
    code["all_operands"][list(long)] = [operands.ctypes.data for operands in long.values()]
    return code, list(long.values())


def assign_slots(blocks: list[BasicBlock], pinned: dict[Register, int], first: int) -> dict[Register, int]:
    """A linear scan, from the slot `first` on. Sharing slots keeps a block's state in the host's cache."""
    slots, free, unused = dict(pinned), list[int](), first
    busy: list[tuple[int, int]] = []
    for register, (start, end) in sorted(_lifetimes(blocks).items(), key=lambda item: item[1]):
        if register in pinned:
            continue
        while busy and busy[0][0] < start:
            free.append(heapq.heappop(busy)[1])
        if not free:
            free.append(unused)
            unused += 1
        slots[register] = free.pop()
        heapq.heappush(busy, (end, slots[register]))
    return slots


def _lifetimes(blocks: list[BasicBlock]) -> dict[Register, tuple[int, int]]:
    spans: dict[Register, tuple[int, int]] = {}
    extents: dict[BasicBlock, tuple[int, int]] = {}
    carried: set[Register] = set()  # Those whose value may come from another block.
    position = 0
    for block in blocks:
        start, defined = position, set()
        for step in block.steps:
            used = [value for value in (step.guard, *step.sources) if isinstance(value, Register)]
            carried.update(register for register in used if register not in defined)
            if step.guard is None:
                defined.update(step.results)
            for register in (*used, *step.results):
                spans[register] = (spans.get(register, (position,))[0], position)
            position += 1
        extents[block] = (start, position)

    # A carried value may go around any loop that it touches.
    loop_start, loop_end = list(range(position + 1)), list(range(position + 1))
    for block in blocks:
        for successor in block.successors:
            start, end = extents[successor][0], extents[block][1]
            for inside in range(start, end):
                loop_start[inside], loop_end[inside] = (
                    min(loop_start[inside], start),
                    max(loop_end[inside], end),
                )
    for register in carried:
        spans[register] = (loop_start[spans[register][0]], loop_end[spans[register][1]])
    return spans


def mark_barriers(blocks: list[BasicBlock], bits: Iterator[int]) -> None:
    """Set `barrier_bit` and `follows`. Barriers beyond the supply of `bits` go unchecked.

    They show that a thread went around a whole-block barrier and carried on. It may exit before one.
    """
    place = {block: index for index, block in enumerate(blocks)}
    # The barriers on some path, and on every path, to each block. Back edges are left out.
    some, every = dict.fromkeys(blocks, 0), dict.fromkeys(blocks[1:], -1)
    around = {block: loop for loop in sorted(loops(blocks), key=len) for block in loop}  # The outermost.
    for block in blocks:
        possible, certain = some[block], every.get(block, 0)
        for step in block.steps:
            if step.whole_block_barrier:
                bit = next(bits, 0)
                step.fields |= {"barrier_bit": bit, "follows": possible}
                possible |= bit
                certain |= 0 if step.guard else bit
            elif _carries_on(step):
                step.fields["follows"] = possible & ~certain
        for successor in block.successors:
            if place[successor] > place[block]:
                some[successor] |= possible
                # A thread that leaves a loop early goes around the later rounds of its barriers.
                left = around.get(block, []) if around.get(block) is not around.get(successor) else []
                repeated = sum(step.fields.get("barrier_bit", 0) for part in left for step in part.steps)
                every[successor] &= certain & ~repeated


def _carries_on(step: Step) -> bool:
    """A store or a test. One with no site may be two that the compiler merged, one before an early return."""
    fields = step.fields
    stores = fields.get("access", 0) > READ and fields.get("space") not in (LOCAL, FRAME)
    return (stores or (step.flow == state.BRANCH and step.guard is not None)) and fields.get("site", 0) > 0

"""What a kernel does with the values that it reads, as far as the checks need to know before it runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ado.emulator.engine.intrinsics import warp_size
from ado.emulator.engine.lanes import extend, lanewise, operand
from ado.emulator.engine.state import FRAME, GENERIC, GLOBAL, LOCAL, READ, WRITE, Instruction, Machine
from ado.emulator.program.layout import BasicBlock, loops
from ado.emulator.program.steps import Constant, Listing, Register, Step, Value

# With clean inputs, these leave the whole result in a 32-bit register's 64 bits.
_EXACT = re.compile(r"(add|sub|neg|mul\.lo|mad\.lo|shl|or|selp|mov)\.[bsu]32")
# These go by the 32 bits alone, and a wrap before them is lost in their result. One before a mask is meant.
_READS_NARROW = re.compile(r"(mul\.wide|mad\.wide|mul\.hi|div|shr|min|max|cvt\.[su]64)\.[su]32")
_ORDERS = re.compile(r"setp\.[lg][te]\.[su](32|64)")  # As a bound does.
_HASH_FACTOR = 1 << 16  # An odd one above this is meant to wrap.
_WIDE = re.compile(r"(add|sub|min|max|mul\.lo|mad\.lo|shl|shr|div|or|selp|mov|cvta[\w.]*)\.[bsu]64")

Definitions = dict[Value, list[Step]]


def _definitions(steps: Iterable[Step]) -> Definitions:
    definitions: Definitions = defaultdict(list)
    for step in steps:
        for result in step.results:
            definitions[result].append(step)
    return definitions


def _feeding(
    values: Iterable[Value | None], definitions: Definitions, through: Callable[[Step], object]
) -> set[Step]:
    """The steps that `values` come from, looking past those that `through` accepts."""
    found: set[Step] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        for step in set(definitions.get(value, ()) if value else ()) - found:
            found.add(step)
            pending += step.sources if through(step) else ()
    return found


def mark_flag_reads(blocks: list[BasicBlock], has_fence: bool, is_called: bool) -> None:
    """A volatile read is of a flag if a loop waits on it, or if it decides a branch in code with fences.

    Such a read is like an atomic. Any other is of data, which volatile does nothing to order.
    """
    steps = [step for block in blocks for step in block.steps]
    reads = [step for step in steps if step.fields.get("volatile") and step.fields["access"] == READ]
    if not reads:
        return
    deciding: list[Value | None] = [step.guard for step in steps if has_fence]
    # A caller may wait on what is returned.
    deciding += [value for step in steps if step.fields.get("space") == FRAME for value in step.sources]
    for loop in loops(blocks):
        inside = [step for block in loop for step in block.steps]
        if any(step.fields.get("access", 0) > READ for step in inside):
            inside = [block.steps[-1] for block in loop if not set(block.successors) <= set(loop)]
        deciding += [step.guard for step in inside]
    feeding = _feeding(deciding, _definitions(steps), _computes)
    looped = {step for loop in loops(blocks) for block in loop for step in block.steps}
    polls = [step for step in reads if step in feeding and (has_fence or is_called or step in looped)]
    # Compilers peel a loop's first read, and people write it twice.
    marks = {mark for step in polls for mark in _marks(step)}
    for step in reads:
        step.fields["volatile"] = marks.isdisjoint(_marks(step))


def _marks(read: Step) -> list[object]:
    site = read.fields["site"]
    return [_target(read), read.results[0], *[site] * (site > 0)]


def mark_peeks(blocks: list[BasicBlock]) -> None:
    """Before a compare-and-swap, min or max it is usual, and harmless, to look at the value. Not after."""
    wanted = [block for block in blocks if any(step.fields.get("peeks") for step in block.steps)]
    if not wanted:
        return
    around = max((loop for loop in loops(blocks) if wanted[-1] in loop), key=len, default=[])
    last = around[-1].steps[-1] if around else [s for s in wanted[-1].steps if s.fields.get("peeks")][-1]
    steps = [step for block in blocks for step in block.steps]
    stores = [
        s for s in steps if s.fields.get("access") == WRITE and s.fields.get("space") not in (LOCAL, FRAME)
    ]
    stored = _feeding((value for s in stores for value in s.sources[1:]), _definitions(steps), _computes)
    firsts = {
        _target(step): place for place, step in reversed(list(enumerate(steps))) if step.fields.get("peeks")
    }
    for place, step in enumerate(steps[: steps.index(last)]):
        if step.fields.get("access") == READ:
            # A value that is kept is more than a peek, unless the first atomic on it is still to come.
            step.fields["peeks"] = step not in stored or place < firsts.get(_target(step), -1)


def _computes(step: Step) -> bool:
    return not step.fields.get("access")


def _target(access: Step) -> tuple[Value, int | None]:
    return access.sources[0], access.fields.get("offset")


@lanewise
def clean(ins: Instruction, a: int) -> int:
    return extend(a, 0xFFFFFFFF, 1 << 31)


def check_index(m: Machine, ins: Instruction, mask: int) -> None:
    """`mask` is the largest value that the type holds."""
    values = operand(m, ins, 0)
    for lane in range(warp_size()):
        if (mask >> lane) & 1 and not -(1 << 31) <= values[lane] <= ins.mask:
            ins.warning = values[lane]


def _hashes(step: Step) -> bool:
    factors = [
        value.value for value in step.sources[:2] if isinstance(value, Constant) and ".lo." in step.opcode
    ]
    return any(isinstance(factor, int) and abs(factor) > _HASH_FACTOR and factor % 2 for factor in factors)


def watch_indices(listing: Listing) -> Listing:
    """Add steps that notice where 32-bit arithmetic wraps on its way into a global address or a bound."""
    steps = [item for item in listing if isinstance(item, Step)]
    definitions = _definitions(steps)
    accesses = [s for s in steps if s.fields.get("access") and s.fields.get("space") in (GLOBAL, GENERIC)]

    def matches(step: Step, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.fullmatch(step.opcode) for pattern in patterns)

    def is_exact(step: Step) -> bool:
        return matches(step, _EXACT) and any(value in definitions for value in step.sources)

    def may_wrap(value: Value) -> bool:
        chain = _feeding([value], definitions, lambda step: matches(step, _EXACT))
        return any(map(is_exact, definitions.get(value, ()))) and not any(map(_hashes, chain))

    addresses = [step.sources[0] for step in accesses]
    addresses += [step.sources[1] for step in steps if step.fields.get("bulk") and step.sources]
    bounds = [step for step in steps if matches(step, _ORDERS)]
    addresses += [value for step in bounds if step.opcode.endswith("64") for value in step.sources]
    feeding = _feeding(addresses, definitions, lambda step: matches(step, _EXACT, _READS_NARROW, _WIDE))
    narrow = {
        step: [value for value in step.sources[:2] if may_wrap(value)]
        for step in (*feeding, *bounds)
        if matches(step, _ORDERS, _READS_NARROW) and step.opcode.endswith("32")
    }
    inputs = _feeding((value for values in narrow.values() for value in values), definitions, is_exact)
    words = {value for step in inputs if is_exact(step) for value in step.sources}
    words |= {value for values in narrow.values() for value in values}

    def added(step: Step, results: Sequence[Register], source: Value, **fields: int) -> Step:
        return step.companion(clean if results else check_index, list(results), [source], fields=fields)

    watched: Listing = []
    for item in listing:
        if isinstance(item, str):
            watched.append(item)
            continue
        largest = 2**31 - 1 if item.opcode.endswith("s32") else 2**32 - 1
        watched += [*(added(item, [], value, mask=largest) for value in narrow.get(item, ())), item]
        if item in inputs and not is_exact(item):
            watched += [added(item, [result], result) for result in item.results if result in words]
    return watched

"""Counts adjacent, aligned shared accesses as the one wide access that ptxas makes of them.

Only the counting changes: each still runs, and is checked, by itself. ptxas cannot do that for global
accesses, whose alignment it does not know; those are marked, so that the user can be told.
"""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from ado.emulator.engine.state import BRANCH, CONTROL, GENERIC, GLOBAL, READ, SHARED, WRITE
from ado.emulator.program.layout import BasicBlock
from ado.emulator.program.steps import Constant, Register, Step, Value

_WIDEST = 16
_BECOMES_A_CALL = re.compile(r"(div|sqrt|rcp)\.r.*|(div|rem)\.[su]64")
Residues = frozenset[int]
"""The values that a register can have, modulo the widest access."""
_ANY: Residues = frozenset(range(_WIDEST))

# By handler, for those whose low bits depend only on their sources' low bits.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "move": lambda a: a,
    "clean": lambda a: a,
    "convert_integer": lambda a: a,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply_add": lambda a, b, c: a * b + c,
    "multiply_add_wide": lambda a, b, c: a * b + c,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}


def merge_shared_accesses(blocks: list[BasicBlock]) -> None:
    if not any(_is_candidate(step) for block in blocks for step in block.steps):
        return
    known = _find_residues([step for block in blocks for step in block.steps if step.results])
    for block in blocks:
        runs: dict[tuple[Value, int], list[Step]] = defaultdict(list)
        for step in block.steps:
            for key in [key for key in runs if _interrupts(step, *key)]:
                _merge(runs.pop(key), _residues(key[0], known))
            if _is_candidate(step) and step.sources[0] not in step.results:
                runs[step.sources[0], step.fields["access"]].append(step)
        for (base, _), run in runs.items():
            _merge(run, _residues(base, known))


def mark_split_accesses(blocks: list[BasicBlock]) -> None:
    for block in blocks:
        groups: dict[tuple[object, ...], list[Step]] = defaultdict(list)
        for step in block.steps:
            fields = step.fields
            if fields.get("space") in (GLOBAL, GENERIC) and step.opcode.startswith(("ld.", "st.")):
                groups[step.sources[0], fields["access"], fields["size"], fields["offset"] // _WIDEST].append(
                    step
                )
        for group in groups.values():
            pieces = len({step.fields["offset"] for step in group})
            if pieces * group[0].fields["size"] in (4, 8, 16):
                for step in group:
                    step.pieces = pieces


def _is_candidate(step: Step) -> bool:
    fields = step.fields
    plain = step.guard is None and not fields.get("strong") and step.opcode.startswith(("ld.", "st."))
    return plain and fields.get("space") == SHARED and 2 <= fields["size"] < _WIDEST


def _interrupts(step: Step, base: Value, access: int) -> bool:
    if base in step.results or step.flow in (CONTROL, BRANCH) or step.fields.get("releases"):
        return True
    if step.opcode == "bar.warp.sync" or _BECOMES_A_CALL.fullmatch(step.opcode):
        return True
    if step.fields.get("access", 0) == 0 or step.fields.get("space") not in (SHARED, GENERIC):
        return False
    if access == step.fields["access"] == READ:
        return False
    # Through the same base, offsets tell the two apart; through another, they may overlap.
    return not (access == step.fields["access"] == WRITE and step.sources[0] == base)


def _merge(run: list[Step], residues: Residues) -> None:
    """ptxas must know that the base register itself is aligned, and joins at most four elements."""
    for width in (width for width in (16, 8, 4) if all(residue % width == 0 for residue in residues)):
        groups: dict[int, list[Step]] = defaultdict(list)
        for step in run:
            if width // 4 <= step.fields["counted_size"] == step.fields["size"] < width:
                groups[step.fields["offset"] // width].append(step)
        for group in groups.values():
            if _fills(group, width):
                leader, *followers = group
                leader.fields["counted_size"] = width
                leader.fields["counted_offset"] = -(leader.fields["offset"] % width)
                for step in followers:
                    step.fields["counted_size"], step.cost = 0, None


def _fills(group: list[Step], width: int) -> bool:
    """A load of four elements may fetch one that nothing asked for, though of shorts not the last."""
    sizes = {step.fields["offset"] % width: step.fields["size"] for step in group}
    may_skip = group[0].fields["access"] == READ and (width == 16 or sizes.get(6) == 2)
    return sum(sizes.values()) >= (width * 3 // 4 if may_skip else width)


def _find_residues(steps: list[Step]) -> dict[Register, Residues]:
    known = {result: Residues() for step in steps for result in step.results}
    changed = True
    while changed:
        changed = False
        for step in steps:
            found = _evaluate(step, known)
            for result in step.results:
                if not found <= known[result]:
                    known[result] |= found
                    changed = True
    return known


def _evaluate(step: Step, known: dict[Register, Residues]) -> Residues:
    name = step.handler.__name__ if step.handler else ""
    if name == "select":
        return _residues(step.sources[0], known) | _residues(step.sources[1], known)
    if name == "shift_left" and isinstance(amount := getattr(step.sources[1], "value", None), int):
        factor = Residues({(1 << min(amount % 2**32, 4)) % _WIDEST})
        return _combine(operator.mul, _residues(step.sources[0], known), factor)
    if name in _ARITHMETIC and not step.fields.get("saturate"):
        return _combine(_ARITHMETIC[name], *(_residues(source, known) for source in step.sources))
    return _ANY


def _residues(value: Value, known: dict[Register, Residues]) -> Residues:
    if isinstance(value, Constant) and isinstance(value.value, int):
        return Residues({value.value % _WIDEST})
    return known.get(value, _ANY) if isinstance(value, Register) else _ANY


@cache
def _combine(function: Callable[..., int], *inputs: Residues) -> Residues:
    return Residues(function(*values) % _WIDEST for values in itertools.product(*inputs))

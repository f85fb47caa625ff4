"""Logic, shifts and bit fields."""

from typing import Any

from ado.emulator.engine.intrinsics import leading_zeros, logical_shift, popcount, reverse_bits
from ado.emulator.engine.lanes import extend, lanewise
from ado.emulator.engine.native import inline
from ado.emulator.engine.state import TRUE_ABSORBS, ZERO_ABSORBS, Instruction
from ado.emulator.program.decoding import Op, instruction, invert
from ado.emulator.program.steps import ALU, SFU, Constant, Register, Value
from ado.emulator.ptx.syntax import INTEGERS, PRED

_WORD = 0xFFFFFFFF
# The byte selectors of prmt's fixed modes, for each value of the low two bits of its third source.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


@inline
def _ones(count: int) -> int:
    return -1 if count >= 64 else ~(-1 << count)


@lanewise
def bitwise_and(ins: Instruction, a: int, b: int) -> int:
    return a & b


@lanewise
def bitwise_or(ins: Instruction, a: int, b: int) -> int:
    return a | b


@lanewise
def bitwise_xor(ins: Instruction, a: int, b: int) -> int:
    return a ^ b


@lanewise
def is_zero(ins: Instruction, a: int) -> int:
    return 0 if a & ins.mask else 1


@lanewise
def look_up(ins: Instruction, a: int, b: int, c: int, table: int) -> int:
    result = 0
    for row in range(8):
        result |= (
            (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & -(table >> row & 1)
        )
    return result


@lanewise
def shift_left(ins: Instruction, a: int, b: int) -> int:
    return a << (b & 63) if b & _WORD < 64 else 0


@lanewise
def shift_right(ins: Instruction, a: int, b: int) -> int:
    unsigned = logical_shift(a & ins.mask, b & 63) if b & _WORD < 64 else 0
    return extend(a, ins.mask, ins.sign) >> min(b & _WORD, 63) if ins.sign else unsigned


@lanewise
def funnel_shift(ins: Instruction, a: int, b: int, c: int) -> int:
    amount = min(c & _WORD, 32) if ins.saturate else c & 31
    return (b << 32 | a & _WORD) >> (32 - amount if ins.flag else amount)


@lanewise
def count_ones(ins: Instruction, a: int) -> int:
    return popcount(a & ins.mask)


@lanewise
def count_leading_zeros(ins: Instruction, a: int) -> int:
    return leading_zeros(a & ins.mask) - (64 - ins.bits)


@lanewise
def find_highest(ins: Instruction, a: int) -> int:
    value = (~a if a & ins.sign else a) & ins.mask
    position = 63 - leading_zeros(value)
    return ins.bits - 1 - position if ins.flag and value else position


@lanewise
def find_nth(ins: Instruction, mask: int, base: int, offset: int) -> int:
    position, count = base & _WORD, extend(offset, _WORD, 1 << 31)
    if count == 0:
        return position if position < 32 and mask >> position & 1 else -1
    step, left = (1 if count > 0 else -1), abs(count)
    while 0 <= position < 32:
        left -= mask >> position & 1
        if left == 0:
            return position
        position += step
    return -1


@lanewise
def reverse(ins: Instruction, a: int) -> int:
    return reverse_bits(a) >> (64 - ins.bits)


@lanewise
def extract_field(ins: Instruction, a: int, b: int, c: int) -> int:
    start, length = b & 0xFF, c & 0xFF
    kept = _ones(max(0, min(length, ins.bits - start)))
    top = (a >> max(0, min(start + length, ins.bits) - 1)) & 1
    return (a >> (start & 63)) & kept | (~kept if (ins.sign != 0) & (length != 0) & (top != 0) else 0)


@lanewise
def insert_field(ins: Instruction, a: int, b: int, c: int, d: int) -> int:
    start = c & 0xFF
    field = _ones(d & 0xFF) << (start & 63) if start < 64 else 0
    return b & ~field | (a << (start & 63)) & field


@lanewise
def make_mask(ins: Instruction, a: int, b: int) -> int:
    start, length = (min(a & _WORD, 32), min(b & _WORD, 32)) if ins.saturate else (a & 31, b & 31)
    return _ones(length) << start


@lanewise
def extend_field(ins: Instruction, a: int, b: int) -> int:
    length = min(b & _WORD, 32) if ins.saturate else b & 31
    return extend(a, _ones(length), (1 << length) >> 1 if ins.sign else 0)


@lanewise
def permute(ins: Instruction, a: int, b: int, c: int) -> int:
    pool, selectors, result = b << 32 | a & _WORD, ins.mode >> (16 * (c & 3)) if ins.mode else c, 0
    for index in range(4):
        selector = selectors >> (4 * index)
        byte = (pool >> (8 * (selector & 7))) & 0xFF
        result |= ((byte >> 7) * 0xFF if selector & 8 else byte) << (8 * index)
    return result


LOGIC = {"and": bitwise_and, "or": bitwise_or, "xor": bitwise_xor}
_ABSORBING: dict[str, dict[str, Any]] = {
    "and": {"taint": ZERO_ABSORBS},
    "or": {"taint": TRUE_ABSORBS},
    "xor": {},
}
_PLAIN = {
    "not": (invert, 1, ALU),
    "cnot": (is_zero, 1, ALU),
    "shl": (shift_left, 2, ALU),
    "shr": (shift_right, 2, ALU),
    "popc": (count_ones, 1, SFU),
    "clz": (count_leading_zeros, 1, SFU),
    "brev": (reverse, 1, SFU),
    "fns": (find_nth, 3, ALU),
    "bfe": (extract_field, 3, ALU),
    "bfi": (insert_field, 4, ALU),
}


def combine_predicates(op: Op, name: str, result: Register, a: Value, b: Value) -> None:
    op.emit(LOGIC[name], [result], [a, b], **PRED.fields(), **_ABSORBING[name])


@instruction(*LOGIC, types=(*INTEGERS, "pred"))
def decode_logic(op: Op) -> None:
    op.simple(LOGIC[op.name], 2, ALU, **_ABSORBING[op.name])


@instruction(*_PLAIN, types=(*INTEGERS, "pred"))
def decode_plain(op: Op) -> None:
    op.simple(*_PLAIN[op.name])


@instruction("lop3", types=["b32"])
def decode_look_up(op: Op) -> None:
    result, sources = op.result(op.vector(0)[0]), op.sources()
    op.emit(look_up, [result], sources[:4], ALU)
    if name := op.take("and", "or"):
        nonzero = op.compute(bitwise_xor, op.compute(is_zero, result, mask=_WORD), Constant(1))
        combine_predicates(op, name, op.result(op.vector(0)[1]), nonzero, sources[4])


@instruction("shf", types=["b32"])
def decode_funnel_shift(op: Op) -> None:
    op.simple(
        funnel_shift, 3, ALU, flag=op.need("l", "r") == "l", saturate=op.need("clamp", "wrap") == "clamp"
    )


@instruction("bfind", types=INTEGERS)
def decode_find(op: Op) -> None:
    op.simple(find_highest, 1, SFU, flag=op.has("shiftamt"))


@instruction("bmsk", "szext", types=INTEGERS)
def decode_mask(op: Op) -> None:
    handler = make_mask if op.name == "bmsk" else extend_field
    op.simple(handler, 2, ALU, saturate=op.need("clamp", "wrap") == "clamp")


@instruction("prmt", types=["b32"])
def decode_permute(op: Op) -> None:
    op.simple(permute, 3, ALU, mode=_PERMUTATIONS.get(op.take(*_PERMUTATIONS) or "", 0))

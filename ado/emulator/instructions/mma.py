"""Matrix multiply-accumulate on tensor cores, and which element of a matrix each lane holds.

Sums are taken in float64 and rounded once. A GPU keeps fewer bits, by rules that differ between models.
The layouts are those that the PTX ISA gives for mma. wmma's are opaque, and are built of the same tiles.
"""

import math
import re
from functools import cache
from typing import NamedTuple

import numpy as np

from ado.emulator.engine.formats import narrow, widen
from ado.emulator.engine.intrinsics import (
    add_scaled_eight,
    as_block,
    as_f64,
    commit,
    f64,
    f64_bits,
    fill_bytes,
    i64,
    scratch,
    truncate,
    warp_size,
)
from ado.emulator.engine.lanes import extend, has, offset_of, register
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    BY_HANDLER,
    MATRIX_ELEMENTS,
    NEAREST,
    WARP_SIZE,
    Instruction,
    Lanes,
    Machine,
)
from ado.emulator.engine.taint import combined, set_taint, taint_of
from ado.emulator.instructions.integer import clamp_to_s32
from ado.emulator.instructions.warp import converge
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import Cost
from ado.emulator.ptx.syntax import Type

_LANE = np.arange(WARP_SIZE)
_GROUP, _IN_GROUP = _LANE >> 2, _LANE & 3

# The table holds m, n and k, then for each of A, B, C and D this header and each element's place by lane.
_FIRST_OPERAND, _ELEMENTS, _BITS, _SIGN, _EXPONENT, _MANTISSA, _HEADER = range(7)
MULTIPLY, _EXCLUSIVE_OR = range(2)
_COUNTERS = {"f16": "fp16", "f64": "fp64", "e4m3": "fp8", "e5m2": "fp8", "bf16": "bf16", "tf32": "tf32"}


class Layout(NamedTuple):
    """Both are indexed by element, then lane. A register holds adjacent elements, the first lowest."""

    rows: np.ndarray
    columns: np.ndarray


def per_register(kind: Type) -> int:
    return max(1, 32 // kind.bits)


def _tiled(height: int, width: int, run: int) -> Layout:
    """Tiles of 8 rows, down and then across. In each, a lane has `run` adjacent elements of one row."""
    tile, place = np.divmod(np.arange(height * width // WARP_SIZE)[:, None], run)
    across, down = np.divmod(tile, height // 8)
    return Layout(8 * down + _GROUP, (4 * across + _IN_GROUP) * run + place)


def layout_a(m: int, k: int, kind: Type) -> Layout:
    return _tiled(m, k, per_register(kind))


def layout_b(k: int, n: int, kind: Type) -> Layout:
    columns, rows = _tiled(8, k, per_register(kind))
    return Layout(np.tile(rows, (n // 8, 1)), np.concatenate([columns + start for start in range(0, n, 8)]))


def layout_c(m: int, n: int) -> Layout:
    return _tiled(m, n, 2)


def volta_layouts(a_by_rows: bool, b_by_rows: bool, accumulators: list[Type]) -> list[Layout]:
    """mma.m8n8k4 on fp16 is four products, one for each pair of quads: the diagonal blocks of a 32×32×16."""
    four, eight = np.arange(4)[:, None], np.arange(8)[:, None]
    product, upper = (_LANE >> 2) & 3, (_LANE >> 4) * 4
    along, across = (_IN_GROUP + upper + 0 * four, four + 0 * _LANE), (four + upper, _IN_GROUP + 0 * four)
    (row, a_depth), (column, b_depth) = along if a_by_rows else across, across if b_by_rows else along
    layouts = [
        Layout(8 * product + row, 4 * product + a_depth),
        Layout(4 * product + b_depth, 8 * product + column),
    ]
    for kind in accumulators:
        if kind.bits == 16:
            rows, columns = _IN_GROUP + upper + 0 * eight, eight + 0 * _LANE
        else:
            rows, columns = (_LANE & 1) + (eight & 2) + upper, (eight & 5) + (_LANE & 2)
        layouts.append(Layout(8 * product + rows, 8 * product + columns))
    return layouts


class Shape(NamedTuple):
    m: int
    n: int
    k: int


@inline
def next_part(part: int) -> int:
    return part + (_HEADER + i64(part)[_ELEMENTS] * WARP_SIZE) * 8


@jit
def unpack(m: Machine, ins: Instruction, part: int, matrix: int) -> int:
    """Fill a matrix from its registers. Unwritten data becomes NaN; returns its taint."""
    header, values, taint = i64(part), scratch(), 0
    bits, sign, exponent, mantissa = header[_BITS], header[_SIGN], header[_EXPONENT], header[_MANTISSA]
    padding = bits - 1 - exponent - mantissa  # tf32 fills the top of its word.
    for element in range(header[_ELEMENTS]):
        index = header[_FIRST_OPERAND] + element * min(bits, 32) // 32
        source, shift = register(m, offset_of(ins, index)), element * bits % 32
        if exponent:
            for lane in range(warp_size()):
                values[lane] = f64_bits(widen(source[lane] >> (shift + padding), exponent, mantissa))
        else:
            for lane in range(warp_size()):
                values[lane] = f64_bits(float(extend(source[lane] >> shift, (1 << bits) - 1, sign)))
        if as_block(m.block).tainted:
            taint = combined(taint, taint_of(m, ins, index))
            for lane in range(WARP_SIZE):
                values[lane] = -1 if has(taint_of(m, ins, index), lane) else values[lane]
        for lane in range(WARP_SIZE):
            i64(matrix)[header[_HEADER + element * WARP_SIZE + lane]] = values[lane]
    return taint


@jit
def pack(m: Machine, ins: Instruction, part: int, matrix: int, mask: int, taint: int) -> None:
    header, values, packed = i64(part), scratch(), scratch()
    bits, exponent, mantissa, saturate = header[_BITS], header[_EXPONENT], header[_MANTISSA], ins.saturate
    invalid = 0
    for element in range(header[_ELEMENTS]):
        index, shift = element * min(bits, 32) // 32, element * bits % 32
        for lane in range(WARP_SIZE):
            values[lane] = i64(matrix)[header[_HEADER + element * WARP_SIZE + lane]]
        invalid = invalid if shift else 0
        for lane in range(WARP_SIZE if taint & ALL_LANES else 0):
            invalid |= math.isnan(as_f64(values[lane])) << lane
        if not exponent:
            for lane in range(warp_size()):
                total = truncate(as_f64(values[lane])) if not has(invalid, lane) else 0
                values[lane] = clamp_to_s32(total) if saturate else total
        elif bits < 64:
            for lane in range(warp_size()):
                values[lane] = narrow(as_f64(values[lane]), exponent, mantissa, NEAREST, saturate)
        for lane in range(warp_size()):
            packed[lane] = packed[lane] | values[lane] << shift if shift else values[lane]
        commit(register(m, offset_of(ins, index)), packed, mask)
        if as_block(m.block).tainted:
            set_taint(m, ins, index, mask, taint & ~ALL_LANES | invalid)


@inline
def accumulate(a: int, b: int, c: int, shape: Lanes, mode: int) -> None:
    """Eight columns at a time, in one vector of the host's."""
    n, k = shape[1], shape[2]
    for row in range(shape[0]):
        for depth in range(k):
            x = f64(a)[row * k + depth]
            for column in range(n if mode == _EXCLUSIVE_OR else 0):  # Of bits, x ^ y is x + (1 - 2x) y.
                f64(c)[row * n + column] += x
            factor = 1.0 - 2.0 * x if mode == _EXCLUSIVE_OR else x
            for group in range(n >> 3):
                add_scaled_eight(c + 8 * (row * n + 8 * group), factor, b + 8 * (depth * n + 8 * group))


def multiply_accumulate(m: Machine, ins: Instruction, mask: int) -> None:
    a = m.matrices
    b, c = a + 8 * MATRIX_ELEMENTS, a + 16 * MATRIX_ELEMENTS
    if ins.flag:  # The operands are diagonal blocks, with zeros between.
        for matrix in (a, b, c):
            fill_bytes(matrix, 0, 8 * WARP_SIZE * WARP_SIZE)
    part, taint = ins.table + 3 * 8, 0
    for matrix in (a, b, c):
        taint = combined(taint, unpack(m, ins, part, matrix))
        part = next_part(part)
    accumulate(a, b, c, i64(ins.table), ins.mode)
    pack(m, ins, part, c, mask, taint)


def take_shape(op: Op) -> Shape:
    for word in op.modifiers:
        if match := re.fullmatch(r"m(\d+)n(\d+)k(\d+)", word):
            op.take(word)
            shape = Shape(*map(int, match.groups()))
            if max(min(shape.m, 32), shape.n) * shape.k <= MATRIX_ELEMENTS:
                return shape
    raise op.refuse()


def table_part(layout: Layout, width: int, kind: Type, first: int, length: int) -> list[int]:
    """For a matrix in the `length` operands from `first` on."""
    rows, columns = layout
    if length * per_register(kind) < len(rows):
        raise ValueError("too few registers")
    header = [first, len(rows), kind.bits, kind.fields()["sign"], kind.exponent, kind.mantissa]
    return header + (rows * width + columns).ravel().tolist()


def tensor_cost(kind: Type, flops: int) -> Cost:
    return Cost("tensor", f"tensor_flops_{_COUNTERS.get(kind.name, f'int{kind.bits}')}", per_warp=flops)


@cache
def _table(
    shape: Shape, kinds: tuple[Type, ...], lengths: tuple[int, ...], volta: tuple[bool, ...]
) -> np.ndarray:
    """`kinds` and `lengths`, in registers, are of A, B, C and D."""
    layouts: list[Layout]
    if volta:
        shape, layouts = Shape(32, 32, 16), volta_layouts(volta[0], volta[1], list(kinds[2:]))
    else:
        m, n, k = shape
        layouts = [layout_a(m, k, kinds[0]), layout_b(k, n, kinds[1]), layout_c(m, n), layout_c(m, n)]
    firsts = np.cumsum([lengths[3], *lengths[:2]]).tolist()
    table = list(shape)
    for layout, kind, length, first in zip(layouts, kinds, lengths, [*firsts, 0], strict=True):
        table += table_part(layout, shape.k if len(table) == len(shape) else shape.n, kind, first, length)
    return np.array(table, np.int64)


def emit_mma(op: Op, shape: Shape, kinds: tuple[Type, ...], volta: tuple[bool, ...] = ()) -> None:
    """`kinds` are of A, B, C and D."""
    op.ignore("sync", "aligned", "popc", "rn")
    results = [op.result(item) for item in op.vector(0)]
    parts = [[op.source(item, kinds[index]) for item in op.vector(index + 1)] for index in range(3)]
    cost = tensor_cost(kinds[0], 2 * math.prod(shape) * (4 if volta else 1))
    mode = _EXCLUSIVE_OR if op.take("xor", "and") == "xor" else MULTIPLY
    converge(op)
    sources = [source for part in parts for source in part]
    fields = {"mode": mode, "saturate": op.has("satfinite"), "flag": bool(volta), "taint": BY_HANDLER}
    step = op.emit(multiply_accumulate, results, sources, cost, **fields)
    step.table = _table(shape, kinds, (*map(len, parts), len(results)), volta)


@instruction("mma.sync")
def decode_mma(op: Op) -> None:
    shape, (d, a, b, c) = take_shape(op), op.types
    by_rows = (op.need("row", "col") == "row", op.need("row", "col") == "row")
    emit_mma(op, shape, (a, b, c, d), by_rows if shape == (8, 8, 4) and a.name == "f16" else ())

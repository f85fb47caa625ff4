"""wmma. Loads and stores become the plain ones, or the ldmatrix, that ptxas makes of them."""

from typing import NamedTuple

import numpy as np

from ado.emulator.engine.state import SHARED, WARP_SIZE
from ado.emulator.instructions.access import take_space
from ado.emulator.instructions.bits import shift_right
from ado.emulator.instructions.integer import multiply_add, multiply_add_wide
from ado.emulator.instructions.load_store import emit_load, emit_store
from ado.emulator.instructions.matrix_moves import emit_load_tiles, emit_transpose
from ado.emulator.instructions.mma import emit_mma, layout_a, layout_b, layout_c, per_register, take_shape
from ado.emulator.instructions.moves import join_all, move
from ado.emulator.instructions.warp import converge
from ado.emulator.program.decoding import Op, add, instruction
from ado.emulator.program.steps import LSU, Constant, Register, Value
from ado.emulator.ptx.syntax import B32, B64, S32, S64, TYPES, Type

_LANE = np.arange(WARP_SIZE)


class _Fragment(NamedTuple):
    """Where a fragment's elements are in memory. A line is a row or a column, whichever is contiguous."""

    op: Op
    kind: Type
    space: int
    base: Value
    stride: Value
    lines: np.ndarray
    places: np.ndarray

    @property
    def run(self) -> int:
        return per_register(self.kind)

    @property
    def is_contiguous(self) -> bool:
        """Are a lane's first two elements adjacent in memory?"""
        return len(self.lines) > 1 and bool((self.places[1] == self.places[0] + 1).all())

    def address(self, lines: np.ndarray, places: np.ndarray) -> Value:
        op, per_lane = self.op, [Constant(tuple(values.tolist())) for values in (lines, places)]
        index = op.compute(multiply_add_wide, per_lane[0], self.stride, per_lane[1], **S32.fields())
        if self.kind.bits >= 8:
            return op.compute(multiply_add, index, Constant(self.kind.size), self.base)
        shift = Constant((8 // self.kind.bits).bit_length() - 1)
        return op.compute(add, op.compute(shift_right, index, shift, **S64.fields()), self.base)

    def element_address(self, element: int) -> Value:
        return self.address(self.lines[element], self.places[element])

    def tile_address(self, register: int) -> Value:
        """Of each lane's word in a register's 8×8 tile of halves, as it lies in memory."""
        line, place = self.lines[2 * register, 0], self.places[2 * register, 0]
        return self.address(line + (_LANE >> 2), place + 2 * (_LANE & 3))


def _take_fragment(op: Op, matrix: str, address: int) -> _Fragment:
    op.ignore("sync", "aligned")
    (m, n, k), by_rows, kind = take_shape(op), op.need("row", "col") == "row", op.type
    if matrix == "a":
        (rows, columns), extents = layout_a(m, k, kind), (m, k)
    elif matrix == "b":
        (rows, columns), extents = layout_b(k, n, kind), (k, n)
    else:
        (rows, columns), extents = layout_c(m, n), (m, n)
    stride = op.source(op.operands[2]) if len(op.operands) > 2 else Constant(extents[by_rows])
    lines, places = (rows, columns) if by_rows else (columns, rows)
    converge(op)
    return _Fragment(op, kind, take_space(op), op.source(op.operands[address]), stride, lines, places)


def _load_halves(fragment: _Fragment, results: list[Register]) -> None:
    op = fragment.op
    if fragment.space == SHARED:
        for start in range(0, len(results), 4):
            group = results[start : start + 4]
            first_elements = 2 * (start + (_LANE >> 3) % len(group))
            rows = fragment.address(
                fragment.lines[first_elements, 0] + (_LANE & 7), fragment.places[first_elements, 0]
            )
            emit_load_tiles(op, group, rows, 0, SHARED)
    else:
        for register, result in enumerate(results):
            emit_load(op, [result], fragment.tile_address(register), 0, fragment.space, B32, LSU)
    for result in () if fragment.is_contiguous else results:
        emit_transpose(op, result, result)


def _load(fragment: _Fragment, results: list[Register]) -> None:
    op, kind, run = fragment.op, fragment.kind, fragment.run
    if kind.bits == 16:
        _load_halves(fragment, results)
    elif run == 1 or fragment.is_contiguous:
        width = 2 if run == 1 and fragment.is_contiguous else 1
        for start in range(0, len(results), width):
            address, word = fragment.element_address(start * run), B64 if kind.bits == 64 else B32
            emit_load(op, results[start : start + width], address, 0, fragment.space, word, LSU)
    else:
        for register, result in enumerate(results):
            parts = [op.temporary() for _ in range(run)]
            for element, part in enumerate(parts, register * run):
                emit_load(op, [part], fragment.element_address(element), 0, fragment.space, kind, LSU)
            op.emit(move, [result], [join_all(op, list(parts), kind.bits)])


@instruction("wmma.load")
def decode_load(op: Op) -> None:
    fragment = _take_fragment(op, op.need("a", "b", "c"), address=1)
    loaded = [op.temporary() for _ in range(len(fragment.lines) // fragment.run)]
    _load(fragment, loaded)
    # An fp16 fragment of A or B has eight registers, however few it needs.
    for index, item in enumerate(op.vector(0)):
        op.emit(move, [op.result(item)], [loaded[index % len(loaded)]])
    converge(op)


@instruction("wmma.store.d")
def decode_store(op: Op) -> None:
    fragment = _take_fragment(op, "d", address=0)
    values = [op.source(item, op.type) for item in op.vector(1)]
    if op.type.bits == 16:
        for register, value in enumerate(values):
            word = value if fragment.is_contiguous else emit_transpose(op, op.temporary(), value)
            emit_store(op, [word], fragment.tile_address(register), 0, fragment.space, B32, LSU)
    else:
        width = 2 if fragment.is_contiguous else 1
        for start in range(0, len(values), width):
            address = fragment.element_address(start)
            emit_store(op, values[start : start + width], address, 0, fragment.space, op.type, LSU)
    converge(op)


@instruction("wmma.mma")
def decode_mma(op: Op) -> None:
    op.ignore("row", "col")  # Loading has already put the elements in their places.
    d, *inputs, c = op.types
    a, b = inputs or (TYPES["f16"], TYPES["f16"])
    emit_mma(op, take_shape(op), (a, b, c, d))

"""ldmatrix, stmatrix and movmatrix, which move 8×8 tiles of 16-bit elements.

Lane 4r + c holds word c of row r. In memory, each group of eight lanes gives the rows of one tile.
"""

from collections.abc import Sequence

from ado.emulator.engine.intrinsics import as_block, commit, i32, scratch
from ado.emulator.engine.lanes import has, operand
from ado.emulator.engine.native import jit
from ado.emulator.engine.state import ALL_LANES, BY_HANDLER, READ, WARP_SIZE, WRITE, Instruction, Machine
from ado.emulator.engine.taint import set_taint, taint_of
from ado.emulator.instructions.access import access_fields, reach, take_space, watch
from ado.emulator.instructions.warp import converge
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import LSU, Cost, Register, Value

_ROW_BYTES = 16


@jit
def _taint_tile(m: Machine, ins: Instruction, tile: int) -> None:
    lanes = 0
    for lane in range(WARP_SIZE):
        row = 8 * tile + (lane >> 2)
        lanes |= (has(m.unwritten_lanes, row) and m.unwritten[row] >> (4 * (lane & 3)) & 0xF == 0xF) << lane
    set_taint(m, ins, tile, lanes, lanes | m.origin << WARP_SIZE)


def load_tiles(m: Machine, ins: Instruction, mask: int) -> None:
    if not reach(m, ins, (1 << 8 * ins.results) - 1):
        return
    watch(m, ins)
    values = scratch()
    for tile in range(ins.results):
        for lane in range(WARP_SIZE):
            values[lane] = i32(m.host[8 * tile + (lane >> 2)])[lane & 3]
        commit(operand(m, ins, tile), values, mask)
        if m.unwritten_lanes:
            _taint_tile(m, ins, tile)


def store_tiles(m: Machine, ins: Instruction, mask: int) -> None:
    tiles, changed = ins.operand_count - 1, 0
    if not reach(m, ins, (1 << 8 * tiles) - 1):
        return
    for tile in range(tiles):
        values = operand(m, ins, tile + 1)
        for lane in range(WARP_SIZE):
            row = 8 * tile + (lane >> 2)
            words = i32(m.host[row])
            changed |= ((words[lane & 3] ^ values[lane]) & 0xFFFFFFFF != 0) << row
            words[lane & 3] = values[lane]
    m.changed_lanes = changed
    watch(m, ins)


def transpose_tile(m: Machine, ins: Instruction, mask: int) -> None:
    source, values, lanes = operand(m, ins, 1), scratch(), 0
    taint = taint_of(m, ins, 1) if as_block(m.block).tainted else 0
    for lane in range(WARP_SIZE):
        origin, shift = 8 * (lane & 3) + (lane >> 3), 16 * (lane >> 2 & 1)
        values[lane] = source[origin] >> shift & 0xFFFF | (source[origin + 4] >> shift) << 16
        lanes |= (taint >> origin & taint >> (origin + 4) & 1) << lane
    commit(operand(m, ins, 0), values, mask)
    if as_block(m.block).tainted:
        set_taint(m, ins, 0, mask, taint & ~ALL_LANES | lanes)


def emit_transpose(op: Op, result: Register, source: Value, cost: Cost | None = None) -> Register:
    op.emit(transpose_tile, [result], [source], cost, taint=BY_HANDLER)
    return result


def emit_load_tiles(op: Op, results: Sequence[Register], base: Value, offset: int, space: int) -> None:
    op.emit(load_tiles, results, [base], LSU, by_rows=True, **access_fields(space, READ, _ROW_BYTES, offset))


def _take_form(op: Op, tiles: int) -> tuple[int, bool]:
    op.ignore("sync", "aligned")
    op.need("m8n8")
    if op.need("x1", "x2", "x4") != f"x{tiles}":
        raise op.malformed()
    return take_space(op), op.has("trans")


@instruction("ldmatrix", types=["b16"])
def decode_load(op: Op) -> None:
    results = [op.result(item) for item in op.vector(0)]
    space, transposed = _take_form(op, len(results))
    converge(op)
    emit_load_tiles(op, results, *op.address(op.operands[1]), space)
    for result in results if transposed else ():
        emit_transpose(op, result, result)
    converge(op)


@instruction("stmatrix", types=["b16"])
def decode_store(op: Op) -> None:
    values = [op.source(item) for item in op.vector(1)]
    space, transposed = _take_form(op, len(values))
    base, offset = op.address(op.operands[0])
    converge(op)
    if transposed:
        values = [emit_transpose(op, op.temporary(), value) for value in values]
    op.emit(store_tiles, [], [base, *values], LSU, **access_fields(space, WRITE, _ROW_BYTES, offset))
    converge(op)


@instruction("movmatrix", types=["b16"])
def decode_transpose(op: Op) -> None:
    op.ignore("sync", "aligned", "m8n8", "trans")
    converge(op)
    emit_transpose(op, op.result(op.operands[0]), op.source(op.operands[1]), LSU)

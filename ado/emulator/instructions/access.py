"""What the instructions that touch memory have in common."""

from typing import Any

from ado.emulator.engine.intrinsics import as_warp, call, lowest_bit, wrapping_add
from ado.emulator.engine.lanes import has
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    BLOCK_SCOPE,
    CLUSTER_SCOPE,
    CONSTANT,
    FRAME,
    GENERIC,
    GLOBAL,
    GPU_SCOPE,
    LOCAL,
    RUNNING,
    SHARED,
    WARP_SIZE,
    Instruction,
    Lanes,
    Machine,
)
from ado.emulator.engine.taint import set_taint
from ado.emulator.program.decoding import Op

_SPACES = {
    "global": GLOBAL,
    "const": CONSTANT,
    "shared": SHARED,
    "shared::cta": SHARED,
    "shared::cluster": SHARED,
    "local": LOCAL,
    "param": FRAME,
    "param::func": FRAME,
    "param::entry": FRAME,
}
_SCOPES = {"cta": BLOCK_SCOPE, "cluster": CLUSTER_SCOPE, "gpu": GPU_SCOPE, "gl": GPU_SCOPE, "sys": GPU_SCOPE}
ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_MIXER = 0x1E3779B97F4A7C15


@inline
def reach(m: Machine, ins: Instruction, mask: int) -> bool:
    """Check and count the access, and set `m.host`. False if that stopped the launch."""
    call(m.resolve, m, ins, mask)
    return m.stop == RUNNING


@inline
def watch(m: Machine, ins: Instruction) -> None:
    """Look for races with the access in hand."""
    if m.shared_lanes and m.checking:
        call(m.watch, m, ins, m.shared_lanes)
    if m.watched_lanes and m.checking:
        call(m.watch_global, m, ins, m.watched_lanes)


@jit
def taint_result(m: Machine, ins: Instruction, index: int, start: int, size: int) -> None:
    """After a read: taint a result in the lanes where all its bytes were unwritten."""
    wanted, lanes = ((1 << size) - 1) << start, 0
    for lane in range(WARP_SIZE):
        lanes |= (has(m.unwritten_lanes, lane) and m.unwritten[lane] & wanted == wanted) << lane
    set_taint(m, ins, index, lanes, lanes | m.origin << WARP_SIZE)


@jit
def note_poll(m: Machine, values: Lanes, mask: int) -> None:
    """A strong read may be part of a spin-wait."""
    warp = as_warp(m.warp)
    warp.polls += 1
    warp.polled_global |= m.global_lanes != 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        warp.polled = wrapping_add(warp.polled * _MIXER, m.host[lane] * _MIXER ^ values[lane])


def take_space(op: Op) -> int:
    return _SPACES.get(op.take(*_SPACES) or "", GENERIC)


def take_scope(op: Op) -> int:
    return _SCOPES[op.take(*_SCOPES) or "gpu"]


def site_of(op: Op) -> int:
    """A number for the statement's place in the source; 0 if the compiler merged several."""
    location = op.statement.location
    if location.line is None:
        return op.context.site_number(op.statement.ptx_line)
    return op.context.site_number(location.site) if location.site else 0


def access_fields(space: int, access: int, size: int, offset: int = 0) -> dict[str, Any]:
    return {"space": space, "access": access, "size": size, "counted_size": size, "offset": offset}

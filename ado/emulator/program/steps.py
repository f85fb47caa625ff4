"""A step is what the engine runs. Most PTX instructions become one, and some a few."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ado.emulator.engine.native import Handler
from ado.emulator.engine.state import ALL_LANES, BLOCK_SLOTS, PLAIN, WARP_SIZE
from ado.emulator.results import SourceLine

_LAUNCH_NAMES = (
    *(f"%{name}.{axis}" for name in ("ntid", "nctaid", "nclusterid", "cluster_nctaid") for axis in "xyz"),
    *("%nsmid", "%dynamic_smem_size", "%total_smem_size", "%envreg1", "%envreg2"),
    *("%cluster_nctarank", "%is_explicit_cluster"),
)
_LANE_VALUES = {
    "%laneid": lambda lane: lane,
    "%lanemask_eq": lambda lane: 1 << lane,
    "%lanemask_lt": lambda lane: (1 << lane) - 1,
    "%lanemask_le": lambda lane: (2 << lane) - 1,
    "%lanemask_gt": lambda lane: ALL_LANES & -(2 << lane),
    "%lanemask_ge": lambda lane: ALL_LANES & -(1 << lane),
}
_FIXED = {"WARP_SZ": WARP_SIZE, "%nwarpid": 64, "%gridid": 0}

CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")


@dataclass(frozen=True)
class Register:
    name: str


@dataclass(frozen=True)
class Constant:
    value: int | tuple[int, ...]
    """One number, or one for each lane."""


@dataclass(frozen=True)
class Special:
    """The same for a whole block, such as %ntid.x."""

    name: str


@dataclass(frozen=True)
class Argument:
    """Some bytes of the kernel's parameters."""

    offset: int
    size: int
    signed: bool


@dataclass(frozen=True)
class CodeAddress:
    label: str


Value = Register | Constant | Special | Argument | CodeAddress

# Registers that keep their slots for the whole launch. All but the first are filled in before it.
STACK_POINTER = Register("%stack")
THREAD_REGISTERS = ("%tid.x", "%tid.y", "%tid.z", "%warpid")


class Cost(NamedTuple):
    """What an instruction adds to the counters, beyond what its addresses decide."""

    pipe: str
    counter: str | None = None
    per_thread: int = 0
    per_warp: int = 0
    tile_bytes: int = 0
    """What the tensor cores read from shared memory, for each warp."""


ALU, SFU, LSU, CONTROL_PIPE = Cost("alu"), Cost("sfu"), Cost("lsu"), Cost("control")


class HostCall(NamedTuple):
    """A function that Python runs. Its arguments and result are at these offsets of the caller's frame."""

    name: str
    arguments: tuple[int, ...] = ()
    result: int | None = None


@dataclass(eq=False)
class Step:
    handler: Handler | None
    results: list[Register]
    sources: list[Value]
    line: SourceLine
    opcode: str = ""
    cost: Cost | None = None
    """None for a step that is no instruction on a GPU."""
    fields: dict[str, int] = field(default_factory=dict)
    """Of the engine's instruction record."""
    flow: int = PLAIN
    guard: Register | None = None
    guard_negated: bool = False
    target: str | None = None
    """A branch's label, or a called function's name."""
    is_call: bool = False
    is_last: bool = False
    """The lanes that run it do not go on to the next step."""
    whole_block_barrier: bool = False
    table: np.ndarray | None = None
    host_call: HostCall | None = None
    callers: tuple[SourceLine, ...] = ()
    counted_at: SourceLine | None = None
    """The line that calls it, where its own is a wrapper of one line."""
    pieces: int = 1
    """How many global accesses, this among them, one wide access could stand for."""

    def companion(
        self, handler: Handler, results: list[Register], sources: list[Value], **rest: Any
    ) -> "Step":
        """A step to put beside this one: it has the same line, and the same lanes run it."""
        return Step(
            handler, results, sources, self.line, guard=self.guard, guard_negated=self.guard_negated, **rest
        )


Listing = list[Step | str]
"""Steps and labels."""


def special_value(name: str) -> Value | None:
    if name in THREAD_REGISTERS:
        return Register(name)
    if name in BLOCK_SLOTS or name in _LAUNCH_NAMES:
        return Special(name)
    if name in _LANE_VALUES:
        return Constant(tuple(_LANE_VALUES[name](lane) for lane in range(WARP_SIZE)))
    return Constant(_FIXED[name]) if name in _FIXED else None

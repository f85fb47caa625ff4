"""How to run one launch, and a launch that has been checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ado.emulator.memory import L2Cache
from ado.emulator.results import Dim3


@dataclass(frozen=True)
class Options:
    count: bool = True
    """False is the fast mode: no memory counters and no cache model, and `Result.lines` is empty."""
    check_shared: bool = True
    """Look for races and reads of unwritten shared memory. The other checks are always on."""
    l2: L2Cache | None = None
    """Pass one object to several launches to keep its contents. With None, cache counters stay 0."""
    l1_bytes: int = 128 * 1024
    """The L1 cache of each SM, less what shared memory takes of it."""
    sm_count: int = 1
    """Blocks are dealt to this many SMs in turn, each with an L1 of its own."""
    blocks: Sequence[int] | None = None
    """Run only these blocks, in this order. A block's number is x + grid.x * (y + grid.y * z)."""
    budget: int | None = None
    """Start no new block after this many warp instructions, so that counts cover whole blocks."""
    hard_budget: int | None = None
    """Stop after about this many warp instructions, even in the middle of a block."""
    loop_limit: int = 300_000_000
    """A block is in an endless loop after this many warp instructions in which no thread has exited
    and none has touched global memory that was new to the launch."""


@dataclass(frozen=True)
class CheckedLaunch:
    grid: Dim3
    block: Dim3
    parameters: bytes
    dynamic_shared_bytes: int
    blocks: np.ndarray | None
    options: Options

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def block_count(self) -> int:
        return math.prod(self.grid) if self.blocks is None else len(self.blocks)


def coordinates(number: int, shape: Dim3) -> Dim3:
    row, x = divmod(int(number), shape[0])
    return x, row % shape[1], row // shape[1]

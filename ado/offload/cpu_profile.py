"""What profilers tell about a CPU program: its sampled stacks, and its hardware counters."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class Frame(NamedTuple):
    """A function. Its lines are not told apart."""

    name: str
    file: str = ""


Stack = tuple[Frame, ...]  # outermost first


def stack_of(frames: Iterable[Frame]) -> Stack:
    """Without py-spy's frames for processes. A sample that it took outside Python has no frames."""
    own = tuple(frame for frame in frames if not re.match(r"process \d+:", frame.name))
    return own or (Frame("(no stack)"),)


@dataclass
class Stacks:
    threads: dict[str, dict[Stack, float]]  # each stack's weight; a format without threads has one, named ""
    microseconds: bool = False  # or else the weights count samples


@dataclass
class PerfRun:
    """One block of `perf stat` output. Events lose their PMU and modifiers: cpu_core/cycles:u/ is cycles."""

    command: str
    counts: dict[str, float] = field(default_factory=dict)
    percentages: dict[str, float] = field(default_factory=dict)  # as perf derives them: backend_bound, ...
    elapsed_s: float | None = None

"""Each function's share of a profile."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from ado.offload.cpu_profile import Frame, Stack, Stacks
from ado.system.errors import InputError, unknown

_PERF_MARK = re.compile(r"_\[[kijw]\]$")  # kernel, inlined, JIT or waker
# The modules of Python's library in which pools, queues and locks wait.
_WAITING = re.compile(r"(^|[/\\])(threading|selectors|queue|queues|connection|pool|synchronize|thread)\.py$")
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Shares:
    stacks: Stacks
    threads: dict[str, dict[Stack, float]]  # those that count

    @classmethod
    def of(cls, stacks: Stacks, thread: str | None = None) -> "Shares":
        """Of the threads whose name holds `thread`, or else of those that do more than wait."""
        if thread:
            threads = {name: own for name, own in stacks.threads.items() if thread in name}
            if not threads:
                raise InputError(unknown("thread", thread, filter(None, stacks.threads)))
        else:
            threads = {name: own for name, own in stacks.threads.items() if not _only_waits(own)}
        shares = cls(stacks, threads or stacks.threads)
        if not shares.total:
            raise InputError("the profile has no samples")
        return shares

    @cached_property
    def weights(self) -> list[tuple[Stack, float]]:
        return [pair for own in self.threads.values() for pair in own.items()]

    @cached_property
    def total(self) -> float:
        return sum(weight for _, weight in self.weights)

    @cached_property
    def own(self) -> dict[Frame, float]:
        """The share spent in each function's own code, largest first."""
        return self._summed([(stack[-1:], weight) for stack, weight in self.weights])

    @cached_property
    def inclusive(self) -> dict[Frame, float]:
        """With all that it calls. Recursion counts once."""
        return self._summed(self.weights)

    def named(self, name: str) -> set[Frame]:
        """`dot` finds `dot`, or else `ns::dot(float*)` and `Solver.dot`. `blas.py:dot` picks by file too."""
        file, _, function = name.rpartition(":")
        tests = (
            lambda frame: frame.name == name,
            lambda frame: file and frame.name == function and f"/{frame.file}".endswith(f"/{file}"),
            lambda frame: re.search(rf"(^|[:./ ]){re.escape(name)}([<(]|$)", _PERF_MARK.sub("", frame.name)),
        )
        for matches in tests:
            if found := set(filter(matches, self.inclusive)):
                return found
        raise InputError(unknown("function in the profile", name, {frame.name for frame in self.inclusive}))

    def share_of(self, *groups: Collection[Frame]) -> float:
        """Of the stacks that pass through a function of every group."""
        inside = (
            weight for stack, weight in self.weights if all(set(stack) & set(group) for group in groups)
        )
        return sum(inside) / self.total

    def _summed(self, weights: list[tuple[Stack, float]]) -> dict[Frame, float]:
        sums: Counter[Frame] = Counter()
        for stack, weight in weights:
            sums.update(dict.fromkeys(stack, weight))
        return {frame: weight / self.total for frame, weight in sums.most_common()}


def _only_waits(stacks: dict[Stack, float]) -> bool:
    waiting = sum(weight for stack, weight in stacks.items() if _WAITING.search(stack[-1].file))
    return waiting >= _NEARLY_ALL * sum(stacks.values())

"""The counts of one whole launch, whether it ran whole or in part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ado.emulator import Counters, Footprint, Result, SourceLine


@dataclass
class Tally:
    total: Counters
    lines: dict[SourceLine, Counters]
    opcodes: dict[str, float]
    footprints: dict[str, Footprint]
    hottest_atomics: float
    hottest_atomic_requests: float
    blocks_run: int
    prefix_only: bool = False  # only the first blocks could run
    error: float = 0.0  # the relative standard error of an extrapolated instruction count

    @classmethod
    def of(cls, runs: Sequence[Result], scale: float = 1.0) -> "Tally":
        """Sums times `scale`. Footprints and contention do not add up, and are the first run's."""
        lines: dict[SourceLine, Counters] = {}
        opcodes: Counter[str] = Counter()
        for run in runs:
            opcodes.update(run.opcodes)
            for line, counters in run.lines.items():
                lines[line] = lines.get(line, Counters()) + counters
        return cls(
            total=sum((run.total for run in runs), Counters()).scaled(scale),
            lines={line: counters.scaled(scale) for line, counters in lines.items()},
            opcodes={opcode: count * scale for opcode, count in opcodes.items()},
            footprints=runs[0].footprints,
            hottest_atomics=runs[0].hottest_atomics,
            hottest_atomic_requests=runs[0].hottest_atomic_requests,
            blocks_run=sum(run.blocks_run for run in runs),
        )

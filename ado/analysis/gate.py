"""Decide whether a change may pass: it is right, it is no slower, and it wastes no more than before."""

from collections.abc import Iterator
from dataclasses import dataclass

from ado.analysis.comparison import size_pairs
from ado.model.metrics import Metrics
from ado.model.record import Comparison, RunRecord
from ado.model.vocabulary import Metric, metric
from ado.system.units import format_metric, format_number, format_size, format_speedup

# Each of these has a twin, NAME_ideal, which counts the same accesses at their best.
_WASTE: dict[Metric, str] = {
    "global.load.sectors": "Loads are less coalesced",
    "global.store.sectors": "Stores are less coalesced",
    "global.sectors": "Global accesses are less coalesced",
    "shared.wavefronts": "There are more bank conflicts",
}
_SPILLS: Metric = "launch.spill_bytes"
# A profiler's counts, and those extrapolated from some blocks, are not exact.
_SLACK = 1.02
# Counts are exact and the model is not, so a small modelled gain excuses no waste.
_LEAST_MODELLED_GAIN = 1.15

GUARDED: tuple[Metric, ...] = (
    *_WASTE,
    *(metric(f"{name}_ideal") for name in _WASTE),
    _SPILLS,
    "sample.blocks_pct",
)


@dataclass
class Pair:
    before: RunRecord
    after: RunRecord
    comparison: Comparison

    @property
    def faults(self) -> list[str]:
        """Why the gate trips. Waste or a slower size that buys a faster kernel is a trade, and passes."""
        if self.after.status != "ok":
            return [f"The run has the status {self.after.status}: {self.after.error}"]
        comparison = self.comparison
        least = _LEAST_MODELLED_GAIN if comparison.metric == "model.time_us" else 1
        is_trade = comparison.verdict == "faster" and (comparison.speedup or 0) >= least
        faults = [] if is_trade else [*self.slower_sizes, *self.waste]
        if comparison.verdict == "slower" and comparison.speedup:
            ratio = format_speedup(1 / comparison.speedup)
            what = "the geometric mean of its sizes" if comparison.sizes else comparison.metric
            faults.insert(0, f"It is slower: {what} is {ratio} what it was.")
        return faults

    @property
    def waste(self) -> list[str]:
        if not self.before.status == self.after.status == "ok":
            return []
        pairs = size_pairs(self.before, self.after)
        return [
            f"At {format_size(new.size)}: " * (len(pairs) > 1) + text
            for old, new in pairs
            for text in _new_waste(old.profile.metrics, new.profile.metrics)
        ]

    @property
    def slower_sizes(self) -> list[str]:
        return [
            f"It is slower at {format_size(part.size)}: {part.metric} is "
            f"{format_speedup(1 / (part.speedup or 1))} what it was."
            for part in self.comparison.slower_sizes
        ]


def _new_waste(before: Metrics, after: Metrics) -> Iterator[str]:
    for name, meaning in _WASTE.items():
        old, new = _against_ideal(before, name), _against_ideal(after, name)
        if old is None or new is None:
            continue
        slack = 1 if _is_exact(before, name) and _is_exact(after, name) else _SLACK
        # The share alone would rise when good accesses go, and the excess alone when there are more of all.
        if new[0] > old[0] * slack and new[1] > old[1]:
            yield (
                f"{meaning}: {name} went from {format_number(round(before.values[name]))} to "
                f"{format_number(round(after.values[name]))} ({after.origins[name]}), which is from "
                f"{format_speedup(old[0])} to {format_speedup(new[0])} the ideal."
            )
    old_spills, new_spills = before.get(_SPILLS), after.get(_SPILLS)
    if old_spills is not None and new_spills is not None and new_spills > old_spills:
        values = " to ".join(format_metric(_SPILLS, value) for value in (old_spills, new_spills))
        yield f"More registers spill: {_SPILLS} went from {values} ({after.origins[_SPILLS]})."


def _against_ideal(metrics: Metrics, name: Metric) -> tuple[float, float] | None:
    """The count as a multiple of its ideal, and its excess over it."""
    count, ideal = metrics.get(name), metrics.get(metric(f"{name}_ideal"))
    if count is None or ideal is None:
        return None
    return (count / ideal, count - ideal) if count > ideal > 0 else (1.0, 0.0)


def _is_exact(metrics: Metrics, name: Metric) -> bool:
    return metrics.origins[name] == "counted" and (metrics.get("sample.blocks_pct") or 100) >= 100

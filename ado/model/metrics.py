"""Numbers that carry their origin. An unknown number is absent, never 0."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ado.model.base import Stored
from ado.model.vocabulary import MODEL_PREFIX, Key, Metric

Origin = Literal["measured", "counted", "modelled", "declared"]

# The kinds of time that come from samples, so that they can be measured again.
TIMED_METRICS: tuple[Metric, ...] = ("time.p50_us", "time.kernel_us")
# Events add 2 to 3 µs to a sample, so below this a kernel is judged by its own time.
SHORT_US = 20.0
# The kinds of time, best first. Two runs are compared on one kind that both have.
TIME_METRICS: tuple[Metric, ...] = (
    "time.p50_us",
    "profile.time_us",
    "model.time_us",
    "timeline.span_us",
    "timeline.kernel_us",
)
_MOST_SHARE = 0.999


class Reading(NamedTuple):
    name: Metric
    value: float
    origin: Origin


class Metrics(Stored):
    values: dict[str, int | float] = {}
    origins: dict[str, Origin] = {}

    def put(self, name: Metric, value: float | None, origin: Origin) -> None:
        """A modelled value is filed under `model.`, so that it never shares a column with a measurement."""
        if value is None or not math.isfinite(value):
            return
        if origin == "modelled" and not name.startswith(MODEL_PREFIX):
            name = Key(MODEL_PREFIX + name)
        self.values[name] = value if isinstance(value, int) else float(value)
        self.origins[name] = origin

    def get(self, name: Metric) -> float | None:
        return self.values.get(name)

    def find(self, *names: Metric) -> Reading | None:
        """The first of these that is known, where a modelled value stands in for a missing real one."""
        for name in names:
            for key in (name, Key(MODEL_PREFIX + name)):
                if key in self.values:
                    return Reading(key, self.values[key], self.origins[key])
        return None

    def time(self) -> Reading | None:
        kind = common_time([self])
        return self.find(kind) if kind else None

    def share_of_time(self, name: Metric) -> float:
        """Never all of it: a part is timed in a call of its own, which may have been a slow one."""
        part, whole = self.get(name), self.time()
        return min(part / whole.value, _MOST_SHARE) if part and whole and whole.value > 0 else 0.0

    def share_in_kernels(self) -> float:
        others = self.share_of_time("time.copy_us") + self.share_of_time("time.host_us")
        return 1 - min(others, _MOST_SHARE)

    def readings(self) -> Iterator[Reading]:
        return (Reading(Key(name), value, self.origins[name]) for name, value in self.values.items())

    def update(self, other: "Metrics") -> None:
        self.values |= other.values
        self.origins |= other.origins


def common_time(runs: Sequence[Metrics]) -> Metric | None:
    """The best kind of time that they all have."""
    pairs = [(run.get("time.kernel_us") or math.inf, run.get("time.p50_us") or 0) for run in runs]
    # Tracing slows a kernel of very many blocks by more than the events do.
    if all(own <= events for own, events in pairs) and any(events < SHORT_US for _, events in pairs):
        return "time.kernel_us"
    return next((name for name in TIME_METRICS if all(run.find(name) for run in runs)), None)


def geometric_mean(times: Sequence[Reading | None]) -> Reading | None:
    """Of one run's times at its sizes. A single time stays what it is."""
    known = [time for time in times if time and time.value > 0]
    if len(times) == 1 or len(known) < len(times):
        return times[0] if len(times) == 1 else None
    name = Key(MODEL_PREFIX * (known[0].origin == "modelled") + "time.geomean_us")
    return Reading(name, statistics.geometric_mean(time.value for time in known), known[0].origin)

"""What an ncu report holds, in ncu's own names, whatever form it came in."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from ado.model.profile import LineProfile
from ado.model.reader import ImportOptions

Dims = tuple[int, int, int]

DURATION = "gpu__time_duration.sum"
DEVICE_NAME = "device__attribute_display_name"


def is_plausible(value: float) -> bool:
    """No counter is negative, or beyond these sizes in its base unit. Ratios of those that are overflow."""
    return value == 0 or 1e-9 < value < 1e20


class RawMetrics(dict[str, float]):
    """Metrics by ncu's names, in base units: nanoseconds, bytes, hertz."""

    def first(self, *names: str) -> float | None:
        return next((self[name] for name in names if name in self), None)

    def total(self, *names: str) -> float | None:
        """Unknown unless every part is known."""
        return sum(self[name] for name in names) if all(name in self for name in names) else None

    @property
    def arch(self) -> str | None:
        major, minor = (
            self.get(f"device__attribute_compute_capability_{part}", 0) for part in ("major", "minor")
        )
        return f"sm_{major:.0f}{minor:.0f}" if 0 < major < 100 and 0 <= minor < 10 else None

    @property
    def seconds(self) -> float | None:
        return (self.get(DURATION, 0) / 1e9) or None


@dataclass
class RawLaunch:
    name: str
    grid: Dims | None = None
    block: Dims | None = None
    arch: str | None = None
    device: str | None = None
    counters: RawMetrics = field(default_factory=RawMetrics)
    dump: list[tuple[str, str, str]] = field(default_factory=list)  # every name, unit and value, as given
    lines: list[LineProfile] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # metrics whose cells hold no plausible number


@dataclass(slots=True)
class UnreadLaunch:
    """A launch before its thousand metrics are read, which few launches of a long report need."""

    id: str
    name: str
    shape: tuple[object, ...]
    duration_ns: float | None
    load: Callable[[], RawLaunch]
    count: int = 1  # a summary's row is the mean of several launches
    extremes_ns: tuple[float, ...] = ()  # and it names their shortest and longest


@dataclass
class LaunchGroup:
    """The launches of one kernel and shape. `typical` is the one of median duration."""

    name: str
    shape: tuple[object, ...]
    count: int
    durations_ns: list[tuple[str, float | None]]  # by ncu's launch ID
    total_ns: float | None
    range_ns: tuple[float, float] | None
    typical: RawLaunch


@dataclass
class Report:
    kernels: list[LaunchGroup]
    left_out: list[LaunchGroup] = field(default_factory=list)  # past `top`; their metrics are not read
    names: list[str] = field(default_factory=list)  # of all kernels, also those that the filter dropped
    cache: Literal["cold", "hot"] | None = None
    notes: list[str] = field(default_factory=list)


def gather(entries: Iterable[UnreadLaunch], options: ImportOptions) -> Report:
    """Group the launches, in the report's order, and read the metrics of those that will be shown."""
    wanted: dict[str, bool] = {}
    groups: dict[object, list[UnreadLaunch]] = defaultdict(list)
    for position, entry in enumerate(entries):
        if entry.name not in wanted:
            wanted[entry.name] = options.wants(entry.name)
        if wanted[entry.name]:
            groups[position if options.sequence else (entry.name, entry.shape)].append(entry)
    kernels = [_kernel(group) for group in groups.values()]
    by_time = sorted(range(len(kernels)), key=lambda index: -(kernels[index].total_ns or 0))
    shown = set(by_time if options.sequence else by_time[: options.top])
    for index, group in enumerate(groups.values()):
        if index in shown:
            kernels[index].typical = _median(group).load()
    return Report(
        kernels=[kernels[index] for index in sorted(shown)],
        left_out=[kernels[index] for index in by_time if index not in shown],
        names=list(wanted),
    )


def _kernel(group: list[UnreadLaunch]) -> LaunchGroup:
    timed = [(entry, entry.duration_ns) for entry in group if entry.duration_ns]
    seen = [value for entry, duration in timed for value in (duration, *entry.extremes_ns)]
    return LaunchGroup(
        name=group[0].name,
        shape=group[0].shape,
        count=sum(entry.count for entry in group),
        durations_ns=[(entry.id, entry.duration_ns) for entry in group],
        total_ns=sum(duration * entry.count for entry, duration in timed) if timed else None,
        range_ns=(min(seen), max(seen)) if seen else None,
        typical=RawLaunch(group[0].name),
    )


def _median(group: list[UnreadLaunch]) -> UnreadLaunch:
    """One real launch, so that its counts and its time belong together."""
    timed = sorted((entry for entry in group if entry.duration_ns), key=lambda entry: entry.duration_ns or 0)
    return timed[(len(timed) - 1) // 2] if timed else group[0]

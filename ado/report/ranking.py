"""A sweep's runs, ranked within each size."""

from collections.abc import Iterator, Sequence

from ado.analysis.comparison import unlike_compilers
from ado.analysis.roofline import doubt
from ado.model.record import RunRecord
from ado.model.vocabulary import Key
from ado.report.tables import Table, reading_column, runs_table, times_of
from ado.system.units import format_size, format_sizes, format_speedup, size_labels


def rankings(runs: Sequence[RunRecord]) -> dict[str, list[RunRecord]]:
    """Runs whose times can be compared, fastest first. Those that are not ok come last."""
    groups: dict[str, list[RunRecord]] = {}
    for run in runs:
        groups.setdefault(setting(run), []).append(run)
    return {title: ranked(group) for title, group in groups.items()}


def ranked(runs: Sequence[RunRecord]) -> list[RunRecord]:
    times = [time.value if time else float("inf") for time in times_of(runs)]
    return [runs[index] for index in sorted(range(len(runs)), key=times.__getitem__)]


def caveats(runs: Sequence[RunRecord]) -> Iterator[str]:
    """What a reader of the ranking must know."""
    groups = [[run for run in group if run.status == "ok"] for group in rankings(runs).values()]
    for first, *_ in filter(None, groups):
        if why := doubt(first.profile):
            yield f"{first.variant} ranks first, but is in doubt. {why}"
    yield from dict.fromkeys(filter(None, map(unlike_compilers, groups)))


def sweep_tables(runs: Sequence[RunRecord], metrics: Sequence[str] = ()) -> list[Table]:
    """Ranked within each size, with a column for each of `metrics`."""
    groups = rankings(runs)
    is_one_setting = len({(r.kernel, r.device, r.runner, r.cache) for r in runs}) == 1
    if len(groups) == len(runs) > 1 and is_one_setting and not any(run.sizes for run in runs):
        return [_sizes_table(runs, metrics)]
    tables = []
    for title, group in groups.items():
        times = times_of(group)
        behind = [format_speedup(time.value / times[0].value) if time and times[0] else "" for time in times]
        table = runs_table(title, group, {"time over best": behind, **_metric_columns(group, metrics)})
        tables.append(
            table.led_by("rank", [str(place) if time else "" for place, time in enumerate(times, 1)])
        )
    if winners := best_at_each_size(runs):
        labels = size_labels([run.size for run in winners]) if is_one_setting else list(map(setting, winners))
        table = runs_table("The best at each size", winners, with_params=True)
        tables.append(table.led_by("size", labels))
    return tables


def best_at_each_size(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Where there are several sizes, and a choice. A yardstick is nobody's own work, so it does not win."""
    in_order = (run for group in rankings(runs).values() for run in group)  # which settles a tie
    own = [part for run in in_order if run.status == "ok" and not run.yardstick for part in run.by_size()]
    groups = list(rankings(own).values())
    return [group[0] for group in groups] if 1 < len(groups) < len(own) else []


def _sizes_table(runs: Sequence[RunRecord], metrics: Sequence[str]) -> Table:
    """One run at each size leaves nothing to rank. What matters is where the data outgrows the cache."""
    first = runs[0]
    fixed = {name: n for name, n in first.size.items() if all(run.size.get(name) == n for run in runs)}
    resident = ["yes" * any(found.id == "cache_resident" for found in run.diagnosis.findings) for run in runs]
    title = setting(first.model_copy(update={"size": fixed}))
    table = runs_table(title, runs, {**_metric_columns(runs, metrics), "cache-resident": resident})
    return table.led_by(
        "size", [format_size({k: v for k, v in r.size.items() if k not in fixed}) for r in runs]
    )


def _metric_columns(runs: Sequence[RunRecord], names: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for name in names:
        columns |= reading_column(name, [run.profile.metrics.find(Key(name)) for run in runs])
    return columns


def setting(run: RunRecord) -> str:
    what = " ".join(filter(None, (run.kernel, format_sizes(run.timed_sizes))))
    return f"{what} on {run.device} ({run.runner}, {run.cache} caches)"

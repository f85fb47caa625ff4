"""`ado run`: one point, or a sweep under one parent run."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import get_args

from ado.config.points import Point
from ado.config.request import AHEAD, Grid, Request
from ado.loop.runners import Runners, wants_counters
from ado.loop.session import Result, Session
from ado.model.record import AuditRecord, Group, RunRecord
from ado.model.settings import RunnerName
from ado.report import notes, ranking, tables
from ado.results import chain
from ado.results.folder import RunFolder, digest
from ado.sweep import search
from ado.sweep.launchers import Launcher
from ado.system.errors import AdoError, InputError, StoreError
from ado.tracking.publish import RANKING


@dataclass
class Finished:
    runs: list[RunRecord]
    is_sweep: bool = False
    plot: str | None = None  # where the sweep's plot is stored


def run(request: Request) -> Finished:
    name = request.options.audit
    with Session(Runners(request.config_dirs)) as session:
        grid, audit = None, None
        defaults = _fixed_by(chain.remembered(session.publisher.location.key, name), request) if name else []
        if name:
            # The runner starts on what the audit most likely fixes, while the store opens to tell.
            with suppress(InputError):
                grid = _plan(session, request, defaults)
            guess, defaults = defaults, _fixed_by(audit := session.audit(name), request)
            grid = grid if guess == defaults else None
        grid = grid or _plan(session, request, defaults)
        if audit and not request.options.force:
            list(_of_one_setting(grid.probes))
            grid = grid._replace(points=_of_one_setting(grid.points))
            if request.launcher != "slurm":
                chain.require_same_setting(audit, session.prepare(grid.probes[0]).record)
        if request.multirun or grid.size > 1:
            return _sweep(session, request, grid, defaults)
        return Finished([_single(session, grid.probes[0], audit)])


def _plan(session: Session, request: Request, defaults: list[str]) -> Grid:
    is_search = request.sweeper == "optuna"
    overrides = search.probes(request, defaults) if is_search else [*defaults, *request.sweep_overrides]
    grid = request.grid(overrides)
    # A login node is not the machine that will run them.
    if request.launcher != "slurm":
        session.runners.admit(grid.probes)
    if not request.uses_plugins:
        session.runners.expect(grid.probes[:AHEAD], in_sweep=request.multirun or grid.size > 1)
    return grid


def _fixed_by(audit: AuditRecord, request: Request) -> list[str]:
    """What the first iteration fixed need not be typed again. An imported one fixes nothing."""
    if not audit.iterations or audit.iterations[0].runner not in get_args(RunnerName):
        return []
    first, last = audit.iterations[0], audit.iterations[-1]
    fixed = {"runner": first.runner, "cache": first.cache}
    fixed |= {"device": first.device} if first.runner == "emulator" else {}
    if request.master.get("kernel") is None and not request.sets("kernel"):
        fixed |= {"kernel": last.kernel, "variant": last.variant}
    if "kernel" in fixed or request.master.get("kernel", {}).get("name") == first.kernel:
        fixed |= {f"size.{name}": str(value) for name, value in first.size.items()}
    return [f"{key}={value}" for key, value in fixed.items() if not request.sets(key)]


def _of_one_setting(points: Iterable[Point]) -> Iterator[Point]:
    settings = set()
    for point in points:
        settings.add(repr((point.job.size, point.settings.runner.name, point.settings.cache, point.device)))
        if len(settings) > 1:
            raise InputError(
                "an audit takes a sweep's one winner, so the sweep needs one size, runner and device"
            )
        yield point


def _single(session: Session, point: Point, audit: AuditRecord | None) -> RunRecord:
    result = session.prepare(point)
    if audit is None:
        result = session.execute(result)
    else:
        result.record.audit, result.record.audit_id = audit.name, audit.run_id or audit.uid or None
        # The verdict will time the best again, so that can be compiled meanwhile.
        with suppress(AdoError):
            if audit.best and audit.best.profile.samples_us:
                jobs = [point.job, session.code_of(audit.best)[0].job]
                session.runners.of(point).expect(jobs, jobs[: wants_counters(point, in_sweep=False)])
        with session.measured(result):
            # Read again, since another command may have added to it meanwhile.
            session.append(session.audit(audit.name), result)
    if result.refusal:
        raise result.refusal
    return result.record


def _sweep(session: Session, request: Request, grid: Grid, defaults: list[str]) -> Finished:
    runs: list[RunRecord] = []
    winners: dict[str, Result] = {}  # the fastest of each size, where something is still to be done with it
    with session.publisher.group(group := _group(session, request)) as folder, ExitStack() as stack:
        is_search = request.sweeper == "optuna"
        executor: Here | Launcher = Here(session, group, 0 if is_search else grid.size)
        if request.launcher != "basic":
            executor = Launcher(session, request, folder, grid.probes, stack)
        measure = executor.measure
        for result in search.minimize(request, defaults, measure) if is_search else measure(grid.points):
            runs.append(record := result.record)
            # A yardstick is nobody's own work, so it does not win.
            if tables.time_of(record) and not record.yardstick and (group.audit or _awaits_counters(result)):
                rivals = [winners.get(ranking.setting(record), result), result]
                winners[ranking.setting(record)] = rivals[
                    ranking.ranked([r.record for r in rivals])[0] is record
                ]
        executor.inspect(list(filter(_awaits_counters, winners.values())))
        for winner in [*winners.values()][:1]:
            if group.audit and winner.record.iteration is None:
                audit = session.audit(group.audit)
                if not request.options.force:
                    chain.require_same_setting(audit, winner.record)
                winner.record.reason = f"The fastest of a sweep of {len(runs)} runs."
                try:
                    session.append(audit, winner)
                finally:
                    session.publisher.save(winner.record, winner.files)
        _summarize(request, runs, folder)
    with suppress(StoreError):
        if "sweep.png" in folder.files:
            return Finished(runs, True, session.publisher.store().address(group.run_id, "sweep.png"))
    return Finished(runs, is_sweep=True)


def _awaits_counters(result: Result) -> bool:
    return wants_counters(result.point, in_sweep=False) and not wants_counters(result.point, in_sweep=True)


def _group(session: Session, request: Request) -> Group:
    """A sweep that is resumed with another launcher is still the same sweep."""
    swept, typed = (
        [override for override in overrides if not override.startswith(("resume=", "hydra"))]
        for overrides in (request.sweep_overrides, request.overrides)
    )
    key = digest(json.dumps([sorted(swept), list(map(str, request.config_dirs))]))
    group = Group(kind="sweep", name=f"sweep {' '.join(typed)}", key=key, command=request.command("run"))
    with suppress(StoreError):
        if request.options.resume:
            group = next(iter(session.publisher.store().groups("sweep", key)), group)
    group.audit = request.options.audit
    return group


def _summarize(request: Request, runs: Sequence[RunRecord], folder: RunFolder) -> None:
    from ado.report.sweep import sweep_png

    # Publishing puts the store's ids in the place of these.
    runs = [run.model_copy(update={"run_id": run.id}) for run in runs]
    rows = tables.run_rows([run for group in ranking.rankings(runs).values() for run in group])
    header = list(dict.fromkeys(name for row in rows for name in row))
    folder.files[RANKING] = tables.to_csv(header, (map(row.get, header) for row in rows))
    if picture := sweep_png(runs, request.options.plot.x, request.options.plot.y):
        folder.files["sweep.png"] = picture
    assert isinstance(folder.record, Group)
    folder.record.note = notes.sweep_note(folder.record.id, runs, folder.files)


class Here:
    """Hydra's basic launcher: one point after another, in this process."""

    def __init__(self, session: Session, group: Group, size: int) -> None:
        self.session, self.group, self.size = session, group, size

    def measure(self, points: Iterable[Point]) -> Iterator[Result]:
        for number, point in enumerate(self.session.runners.ahead_of(points), start=1):
            result = self.session.prepare(point, self.group.uid)
            yield self.session.execute(result, f"[{number}/{self.size}]" * bool(self.size))

    def inspect(self, winners: Sequence[Result]) -> None:
        self.session.runners.expect([winner.point for winner in winners])
        for winner in winners:
            self.session.inspect(winner)
            self.session.publisher.save(winner.record, winner.files)

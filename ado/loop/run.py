"""`ado run`: one point, or a sweep under one parent run."""

import json
from contextlib import suppress
from dataclasses import dataclass

from ado.config.request import Request
from ado.config.schema import Point
from ado.loop.bench import Bench, Result
from ado.loop.execute import execute
from ado.loop.iterations import require_same_setting
from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord, RunRecord
from ado.report import notes, ranking
from ado.report.frames import runs_frame, to_csv
from ado.report.sweep import sweep_png
from ado.sweep import search
from ado.sweep.winners import inspect, to_inspect, winners
from ado.system.errors import InputError
from ado.tracking.files import digest
from ado.tracking.layout import NOTE, PARENT
from ado.tracking.location import StoreError


@dataclass
class Outcome:
    runs: list[RunRecord]
    is_sweep: bool = False
    plot: str | None = None  # where the sweep's plot is stored


def run(request: Request) -> Outcome:
    logbook = Logbook(Bench(request.config_dirs), request.command("run"))
    name = request.options.audit
    audit = _existing_audit(logbook, name) if name else None
    defaults = _fixed_by(audit, request) if audit else []
    points = search.probes(request, defaults) if request.sweeper == "optuna" else request.points(defaults)
    # A login node is not the machine that will run them.
    is_local = request.launcher != "slurm"
    if is_local:
        logbook.bench.admit(points)
    if name and not request.options.force:
        _require_one_setting(logbook, points, audit if is_local else None)
    if name and audit is None:
        audit = AuditRecord(name=name, run_id="")
    if audit and not audit.run_id:
        with suppress(StoreError):
            audit = logbook.open_audit(audit.name)
    if request.multirun or len(points) > 1:
        return _sweep(logbook, request, points, audit, defaults)
    result = execute(logbook, points[0], audit=audit)
    if result.refusal:
        raise result.refusal
    return Outcome([result.record])


def _existing_audit(logbook: Logbook, name: str) -> AuditRecord | None:
    with suppress(StoreError):
        return logbook.store.find_audit(name)
    return None


def _fixed_by(audit: AuditRecord, request: Request) -> list[str]:
    """What the first iteration fixed need not be typed again."""
    if not audit.iterations or audit.iterations[0].runner not in ("cpu", "cuda", "emulator"):
        return []
    first, last = audit.iterations[0], audit.iterations[-1]
    fixed = {"runner": first.runner, "cache": first.cache}
    fixed |= {"device": first.device} if first.runner == "emulator" else {}
    if request.master.get("kernel") is None and not request.sets("kernel"):
        fixed |= {"kernel": last.kernel, "variant": last.variant}
    if "kernel" in fixed or request.master.get("kernel", {}).get("name") == first.kernel:
        fixed |= {f"size.{name}": str(value) for name, value in first.size.items()}
    return [f"{key}={value}" for key, value in fixed.items() if not request.sets(key)]


def _require_one_setting(logbook: Logbook, points: list[Point], audit: AuditRecord | None) -> None:
    by_setting = {repr((p.job.size, p.settings.runner.name, p.settings.cache, p.device)): p for p in points}
    if len(by_setting) > 1:
        raise InputError(
            "an audit takes a sweep's one winner, so the sweep needs one size, runner and device"
        )
    if audit:
        require_same_setting(audit, logbook.bench.prepare(points[0]).record)


def _sweep(
    logbook: Logbook, request: Request, points: list[Point], audit: AuditRecord | None, defaults: list[str]
) -> Outcome:
    # A sweep that is resumed with another launcher is still the same sweep.
    overrides = [o for o in request.sweep_overrides if not o.startswith(("resume=", "hydra"))]
    key = digest(json.dumps([sorted(overrides), list(map(str, request.config_dirs))]).encode())
    name = "sweep " + " ".join(o for o in request.overrides if not o.startswith(("resume=", "hydra")))
    with logbook.group(name, "sweep", key, resume=request.options.resume) as parent:
        if request.uses_plugins:
            from ado.sweep.plugins import dispatch

            results = dispatch(logbook, request, parent, points, defaults)
        else:
            results = [
                execute(logbook, point, parent, progress=f"[{number}/{len(points)}]")
                for number, point in enumerate(points, start=1)
            ]
            for winner in to_inspect(results):
                inspect(logbook, winner, parent)
        if audit:
            _promote(logbook, results, audit, parent, request.options.force)
        runs = [result.record for result in results]
        return Outcome(
            runs, is_sweep=True, plot=_summarize(logbook, request, runs, logbook.run_id_of(parent))
        )


def _promote(logbook: Logbook, results: list[Result], audit: AuditRecord, parent: str, force: bool) -> None:
    """The winner stays in its sweep, and the sweep moves under the audit."""
    for winner in winners(results)[:1]:
        record = winner.record
        if record.iteration is None:
            record.reason = f"The fastest of a sweep of {len(results)} runs."
            logbook.add(record, winner.files, audit.name, parent, force)
    with suppress(StoreError):
        if audit.run_id and logbook.run_id_of(parent):
            logbook.store.describe_group(logbook.run_id_of(parent), {}, {PARENT: audit.run_id})


def _summarize(logbook: Logbook, request: Request, runs: list[RunRecord], run_id: str) -> str | None:
    ranked = [run for group in ranking.rankings(runs).values() for run in group]
    files = {"ranking.csv": to_csv(runs_frame(ranked))}
    if picture := sweep_png(runs, request.options.plot.x, request.options.plot.y):
        files["sweep.png"] = picture
    with suppress(StoreError):
        if run_id:
            store = logbook.store
            store.describe_group(run_id, files, {NOTE: notes.sweep_note(run_id, runs, files, store.links)})
            return store.address(run_id, "sweep.png") if picture else None
    return None

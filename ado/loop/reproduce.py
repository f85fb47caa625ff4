"""`ado reproduce`: run stored runs again from the store alone, and judge whether they held."""

import json
import logging
import platform
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ado.analysis import reproduction
from ado.analysis.reproduction import Check
from ado.config.schema import Point
from ado.loop.execute import execute
from ado.loop.logbook import Logbook
from ado.loop.rematch import judge
from ado.loop.restore import restore_point
from ado.measure.timed import TimedRunner
from ado.model.record import RunRecord
from ado.report import story
from ado.report.diff import CONFIG, SOURCES
from ado.system.errors import AdoError, InputError, VariantError
from ado.tracking import integrity, layout
from ado.tracking.location import StoreError
from ado.tracking.store import Store

log = logging.getLogger(__name__)

_MORE_LOOKS = 3  # a timing that seems off is taken again, since the machine may have been busy
_PROCESSES_PER_LOOK = 3


@dataclass
class Reproduction:
    original: RunRecord
    damage: dict[str, str]  # `lost` or `altered`, by path
    run: RunRecord | None = None
    not_run: str | None = None  # and why
    checks: list[Check] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        outcomes = {check.outcome for check in self.checks}
        if "differs" in outcomes:
            return "differs"
        if self.damage:
            return "damaged"
        if self.run is None:
            return "not_run" if self.not_run else "intact"
        return "inconclusive" if "inconclusive" in outcomes else "held"

    @property
    def environment(self) -> dict[str, tuple[str | None, str | None]]:
        return reproduction.environment_changes(self.original, self.run) if self.run else {}

    def to_json(self) -> dict[str, Any]:
        return {
            "original_run_id": self.original.run_id,
            "run_id": self.run.run_id or None if self.run else None,
            "outcome": self.outcome,
            "checks": [check._asdict() for check in self.checks],
            "environment": {name: {"then": old, "now": new} for name, (old, new) in self.environment.items()},
            "damage": self.damage,
            "not_run": self.not_run,
        }


def verify(reference: str) -> list[Reproduction]:
    """Check the hashes, and execute nothing."""
    store = Logbook().existing_store()
    return [Reproduction(run, integrity.check(store, run).damage) for run in _find(store, reference)[1]]


def reproduce(reference: str, inputs: Sequence[Path] = ()) -> list[Reproduction]:
    """`inputs` are folders that hold input files which were too large to store."""
    logbook = Logbook(command=shlex.join(["ado", "reproduce", reference]))
    audit, originals = _find(logbook.existing_store(), reference)
    with tempfile.TemporaryDirectory(prefix="ado-reproduce-") as folder:
        plans = [_plan(logbook, run, Path(folder, str(n)), inputs) for n, run in enumerate(originals)]
        results = [result for result, _ in plans]
        if all(point is None for _, point in plans):
            if any(result.damage for result in results):
                return results
            raise InputError(f"{reference} cannot be run again: {results[0].not_run}")
        log.warning("this executes the code that is stored with %s, with your rights", reference)
        with logbook.group(f"reproduce {audit}", "reproduce") if audit else nullcontext() as parent:
            for result, point in plans:
                if point:
                    _repeat(logbook, result, point, parent, results)
    return results


def _find(store: Store, reference: str) -> tuple[str | None, list[RunRecord]]:
    """An audit's name, if it is one, and the runs."""
    if (audit := store.find_audit(reference)) is None:
        return None, [store.run(reference)]
    if not (runs := audit.iterations + [run for run in audit.others if run.status == "ok"]):
        raise InputError(f"audit {audit.name} has no runs")
    return audit.name, runs


def _plan(
    logbook: Logbook, original: RunRecord, root: Path, inputs: Sequence[Path]
) -> tuple[Reproduction, Point | None]:
    checked = integrity.check(logbook.store, original)
    result = Reproduction(original, checked.damage)
    try:
        if any(path in (layout.RECORD, CONFIG) or path.startswith(SOURCES) for path in checked.damage):
            raise InputError("its record, config or sources are not what was logged")
        if CONFIG not in checked.files:
            raise InputError(_without_code(original))
        # A GPU's index means nothing on another machine.
        same_host = original.environment.host == platform.node()
        point = restore_point(checked.files, root, inputs, gpu=None if same_host else 0)
        logbook.bench.admit([point])
    except AdoError as error:
        result.not_run = str(error)
        return result, None
    return result, point


def _without_code(run: RunRecord) -> str:
    if run.content_key:
        return f"it has the status {run.status}, and ended before its code was stored"
    return f"it was imported from a profiler's report ({run.runner}), so the store has no code to run"


def _repeat(
    logbook: Logbook, result: Reproduction, point: Point, parent: str | None, peers: list[Reproduction]
) -> None:
    then = result.original
    now = result.run = execute(logbook, point, parent).record
    checks: list[Check | None] = [reproduction.check_status(then, now)]
    if then.status == now.status == "ok":
        checks += [reproduction.check_counters(then, now), reproduction.check_model(then, now)]
        checks.append(_check_time(logbook, then, now, point))
        base = next((peer.run for peer in peers if peer.original.run_id == then.baseline_run_id), None)
        # A step that was never decided made no claim that could fail.
        if base and then.comparison and then.comparison.verdict != "inconclusive":
            step = judge(base, now, logbook.bench, force=True)
            checks.append(reproduction.check_step(then.comparison, step))
    result.checks = [check for check in checks if check]
    now.reproduces, now.hypothesis = then.run_id, then.hypothesis
    told = "; ".join(f"{check.subject} {check.outcome}" for check in result.checks)
    now.reason = f"A reproduction of {story.title(then)[:100]}, run {then.run_id[:8]}: {told}."
    files = {"reproduction.json": json.dumps(result.to_json(), indent=1).encode()}
    if logbook.add(now, files, parent_id=parent, plots=False).run_id:
        with suppress(StoreError):
            logbook.store.client.log(now.run_id, {"ado.reproduction": result.outcome})


def _check_time(logbook: Logbook, then: RunRecord, now: RunRecord, point: Point) -> Check | None:
    runner, more = logbook.bench.runner(point), list[list[float]]()
    check = reproduction.check_time(then, now)
    for _ in range(_MORE_LOOKS if then.device == now.device else 0):
        if check is None or check.outcome == "held" or not isinstance(runner, TimedRunner):
            break
        with suppress(VariantError), runner.exclusive():
            more += [runner.resample(point.job).samples_us[0] for _ in range(_PROCESSES_PER_LOOK)]
        check = reproduction.check_time(then, now, more)
    return check

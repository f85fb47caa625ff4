"""`ado audit`: walk a kernel's variants, led by each diagnosis."""

import logging

from ado.analysis.strategy import Step, next_step
from ado.config.request import Request
from ado.config.schema import Point
from ado.loop.bench import Bench
from ado.loop.execute import execute
from ado.loop.iterations import publish
from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord
from ado.report import story
from ado.system.errors import InputError, unknown

log = logging.getLogger(__name__)


def audit(request: Request) -> list[AuditRecord]:
    """One audit, or one for each kernel that a study lists."""
    options = request.options
    if request.multirun:
        raise InputError(
            "an audit does not sweep; use `ado run -m audit=NAME` to add a sweep's winner to one"
        )
    if options.audit and len(options.audits) > 1:
        raise InputError("this study makes several audits, so audit= cannot name them")
    logbook = Logbook(Bench(request.config_dirs), request.command("audit"))
    kernels = [[f"kernel={name}"] for name in options.audits if not request.sets("kernel")] or [[]]
    ladders = [_ladder(request.points(kernel, forced=["variant=all"]), options.variant) for kernel in kernels]
    for ladder in ladders:
        logbook.bench.admit(ladder)
    return [_climb(logbook, ladder) for ladder in ladders]


def _ladder(points: list[Point], start: str | None) -> list[Point]:
    """The points in declared order. With `start`, that one is first, without those it comes after."""
    spec = points[0].job.spec
    by_name = {point.job.variant: point for point in points}
    if start not in (None, "all"):
        if start not in by_name:
            raise InputError(unknown(f"variant of {spec.name}", start, by_name))
        earlier = spec.variants[start].after
        while earlier is not None:
            del by_name[earlier]
            earlier = spec.variants[earlier].after
        by_name = {start: by_name[start]} | by_name
    if not any(_is_step(point) for point in by_name.values()):
        runner = points[0].settings.runner.name
        raise InputError(f"no variant of {spec.name} can run on {runner}: {points[0].job.skip_reason}")
    return list(by_name.values())


def _is_step(point: Point) -> bool:
    return point.job.skip_reason is None and not point.job.spec.variants[point.job.variant].yardstick


def _climb(logbook: Logbook, ladder: list[Point]) -> AuditRecord:
    options = ladder[0].options
    group = logbook.new_audit(options.audit, ladder[0].job.kernel)
    log.info("audit %s", group.name)
    with logbook.closing(group):
        untried = {point.job.variant: point for point in ladder if _is_step(point)}
        step = Step(next(iter(untried.values())).job, "The starting point.")
        record = logbook.store.audit(group.name)
        while step.job is not None:
            if record.iterations:
                log.info("next, %s. %s", step.job.variant, step.reason)
            run = execute(logbook, untried.pop(step.job.variant), audit=record, reason=step.reason).record
            if run.comparison:
                log.info("%s %s. %s", run.variant, run.decision, story.verdict(run.comparison))
            record = logbook.store.audit(group.name)
            step = next_step(record.best, [point.job for point in untried.values()], options.all)
        for point in ladder:
            if not _is_step(point):
                execute(logbook, point, audit=record)
        record = logbook.store.audit(group.name)
        record.stop_reason = step.reason
        publish(logbook.store, record)
    return record

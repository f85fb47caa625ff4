"""One point, from its open run to its logged result."""

import logging
from contextlib import suppress

from ado.config.schema import Point
from ado.loop.bench import Result
from ado.loop.iterations import require_same_setting
from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord
from ado.report import story, tables
from ado.system.units import format_size
from ado.tracking.location import StoreError

log = logging.getLogger(__name__)

# A crash or a time-out may not come again, so those are worth another try.
_SETTLED = ("ok", "wrong", "skipped")


def execute(
    logbook: Logbook,
    point: Point,
    parent_id: str | None = None,
    audit: AuditRecord | None = None,
    reason: str | None = None,
    progress: str = "",
) -> Result:
    """With `audit`, the run becomes its next iteration, for the given `reason`."""
    result = logbook.bench.prepare(point)
    record = result.record
    what = " ".join(filter(None, (progress, story.title(record), format_size(record.size | record.params))))
    if point.options.resume and audit is None and _reuse(logbook, result):
        log.info("%s: unchanged since run %s", what, result.record.run_id[:8])
        return result
    if audit:
        record.audit, record.reason = audit.name, reason
        if not point.options.force:
            require_same_setting(audit, record)
    if point.job.skip_reason is None:
        log.info("%s: running on %s", what, record.runner)
    logbook.begin(record, parent_id, audit if audit and audit.run_id else None)
    try:
        # `best` is settled at the end of a sweep; a run on its own is the best there is.
        wanted = point.settings.ncu.points
        logbook.bench.measure(result, inspect=wanted == "all" or (wanted == "best" and parent_id is None))
    except KeyboardInterrupt:
        record.status, record.error = "killed", "interrupted"
        logbook.add(record, result.files, record.audit, parent_id, force=True)
        raise
    outcome = tables.describe_time(record) if record.status == "ok" else f"{record.status}: {record.error}"
    log.info("%s: %s", what, outcome)
    logbook.add(record, result.files, record.audit, parent_id, force=True)
    return result


def _reuse(logbook: Logbook, result: Result) -> bool:
    with suppress(StoreError):
        for earlier in logbook.store.with_content(result.record.content_key or ""):
            if (
                earlier.status in _SETTLED
                and earlier.environment.versions == result.record.environment.versions
            ):
                result.record = earlier
                result.files = result.snapshot.artifacts()
                return True
    return False

"""Measure two runs' code again, interleaved, so that a verdict does not rest on the machine's mood."""

import logging

from ado.analysis.comparison import compare, mismatches
from ado.loop.bench import Bench
from ado.model.metrics import TIMED_METRICS
from ado.model.record import Comparison, RunRecord
from ado.results.snapshot import recall
from ado.system.errors import AdoError

log = logging.getLogger(__name__)


def judge(
    before: RunRecord, after: RunRecord, bench: Bench, force: bool, rounds: int | None = None
) -> Comparison:
    """Compare from fresh samples where both sides ran on this machine, and else from the stored ones.

    `rounds` is the most that may be spent; by default, what the later run's config says.
    """
    stored = compare(before, after, force)
    if stored.metric not in TIMED_METRICS or rounds == 0 or mismatches(before, after):
        return stored
    old, new = recall(before.content_key), recall(after.content_key)
    if old is None or new is None:
        stored.warnings.append("Not measured again: the code of one side never ran on this machine.")
        return stored
    rounds = new.settings.timing.rounds if rounds is None else rounds
    if rounds < 2:
        return stored
    try:
        runner = bench.runner(new)
        if runner.device.name != after.device:
            raise AdoError(f"this machine's device is {runner.device.name}, not {after.device}")
        log.info("measuring %s and %s again, interleaved", before.label, after.label)
        fresh = runner.alternate(old.job, new.job, rounds)
    except AdoError as error:
        stored.warnings.append(f"Not measured again: {error}.")
        return stored
    return compare(before, after, force, fresh)

"""Measure two runs' code again, interleaved, so that a verdict does not rest on the machine's mood."""

import logging

from ado.analysis.comparison import Round, compare, mismatches
from ado.analysis.statistics import paired_speedup, quietest_stretch
from ado.analysis.verdict import is_settled
from ado.loop.bench import Bench
from ado.measure.timed import TimedRunner
from ado.model.job import Job
from ado.model.record import Comparison, RunRecord
from ado.results.snapshot import recall
from ado.system.errors import AdoError

log = logging.getLogger(__name__)

_ROUNDS_PER_LOOK = 5


def judge(
    before: RunRecord, after: RunRecord, bench: Bench, force: bool, rounds: int | None = None
) -> Comparison:
    """Compare from fresh samples where both sides ran on this machine, and else from the stored ones.

    `rounds` is the most that may be spent; by default, what the later run's config says.
    """
    stored = compare(before, after, force)
    if stored.metric != "time.p50_us" or rounds == 0 or mismatches(before, after):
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
        if not isinstance(runner, TimedRunner) or runner.device.name != after.device:
            raise AdoError(f"this machine's device is {runner.device.name}, not {after.device}")
        log.info("measuring %s and %s again, interleaved", before.label, after.label)
        samples, disturbances = interleave(runner, old.job, new.job, rounds)
    except AdoError as error:
        stored.warnings.append(f"Not measured again: {error}.")
        return stored
    return compare(before, after, force, samples, disturbances)


def interleave(runner: TimedRunner, before: Job, after: Job, most: int) -> tuple[list[Round], list[str]]:
    """Pairs of fresh processes, until the verdict is clear or `most` pairs are spent."""
    rounds: list[Round] = []
    disturbances: list[str] = []
    with runner.exclusive():
        while len(rounds) < most:
            # Swapping the order cancels any edge that going first or second gives.
            order = 1 if len(rounds) % 2 == 0 else -1
            old, new = [runner.resample(job) for job in (before, after)[::order]][::order]
            rounds.append((quietest_stretch(old.samples_us[0]), quietest_stretch(new.samples_us[0])))
            disturbances += old.disturbances + new.disturbances
            is_look = len(rounds) % _ROUNDS_PER_LOOK == 0
            if is_look and is_settled(paired_speedup(rounds), late=2 * len(rounds) >= most):
                break
    return rounds, disturbances

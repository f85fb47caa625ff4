"""`ado compare`: two stored runs or report files, or two files of runs, pair by pair."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from ado.analysis.gate import Pair
from ado.loop.loop import Loop
from ado.model.record import AtSize, RunRecord
from ado.results import baseline
from ado.system.errors import AdoError, InputError
from ado.system.units import format_size
from ado.system.userfile import UserFile
from ado.tracking.publisher import existing_store
from ado.tracking.store import Store

ReadReport = Callable[[Path, str | None], list[RunRecord]]  # a profiler's file, and the kernel wanted of it

_WORST_FIRST = ("slower", "inconclusive", "same", "faster")


def compare(
    before: str,
    after: str,
    read_report: ReadReport,
    force: bool = False,
    rounds: int | None = None,
    kernel: str | None = None,
) -> list[Pair]:
    old, new = map(partial(_find_runs, cache(existing_store), read_report, kernel), (before, after))
    if len(old) == len(new) == 1:
        matched = [(old[0], new[0])]
    elif not _is_file(after):
        # One stored run, against a baseline that holds more.
        matched = [(_counterpart(new[0], old, new) or _refuse_unmatched(new[0], before), new[0])]
    else:
        wanted = [run for run in old if run.status != "skipped"] or old
        matched = [(run, _counterpart(run, new, old) or _missing(run, after)) for run in wanted]
        # A run that is new has nothing to be slower than, but it can be wrong.
        paired = {id(run) for _, run in matched}
        matched += [(_missing(run, before), run) for run in new if run.is_failure and id(run) not in paired]
    with Loop() as loop:
        return [Pair(first, second, loop.judge(first, second, force, rounds)) for first, second in matched]


def worst(pairs: Sequence[Pair]) -> Pair:
    return min(pairs, key=lambda pair: (not pair.faults, _WORST_FIRST.index(pair.comparison.verdict)))


def update_baseline(
    path: str, reference: str, read_report: ReadReport, kernel: str | None
) -> list[RunRecord]:
    runs = _find_runs(existing_store, read_report, kernel, reference)
    baseline.write(Path(path), runs)
    return [run for run in runs if run.status == "ok"]


def _find_runs(
    store: Callable[[], Store], read_report: ReadReport, kernel: str | None, reference: str
) -> list[RunRecord]:
    """A run id or its prefix, AUDIT:N, a report, or a file of ado's runs. Only the last can give several."""
    if not _is_file(reference):
        if reference.endswith(".json"):
            raise InputError(
                f"there is no file {reference}; `ado compare FILE RUN --update` writes a baseline"
            )
        return [store().run(reference)]
    if baseline.recognises(file := UserFile(reference)):
        runs = [run for run in baseline.read(file) if kernel is None or kernel in run.kernel]
        if not runs:
            raise file.error(f"no run is of a kernel named {kernel}")
        return [_whole(store, run) for run in runs]
    records = read_report(Path(reference), kernel)
    if len(records) > 1:
        names = ", ".join(dict.fromkeys(record.kernel[:60] for record in records[:8]))
        raise InputError(
            f"{reference} holds {len(records)} kernels or launch shapes ({names}); pick one with --kernel"
        )
    return records


def _is_file(reference: str) -> bool:
    return os.path.isfile(reference)  # noqa: PTH113 - Path raises on text that is too long for a name


def _whole(store: Callable[[], Store], run: RunRecord) -> RunRecord:
    """The store has the samples and diagnosis that printed JSON lacks. If they disagree, the file wins."""
    if run.run_id:
        with suppress(AdoError):
            stored = store().run(run.run_id)
            if (stored.status, stored.profile.metrics.values) == (run.status, run.profile.metrics.values):
                return stored
    return run


def _counterpart(run: RunRecord, others: list[RunRecord], peers: list[RunRecord]) -> RunRecord | None:
    """Params and the setting count only where they tell runs apart, so that a retuned variant still pairs."""
    candidates = others
    for number, fields in enumerate(
        ({"kernel", "variant", "size"}, {"device", "runner", "cache"}, {"params"})
    ):
        if number == 0 or len(candidates) > 1 or len(peers) > 1:
            key = run.model_dump(include=fields)
            candidates = [other for other in candidates if other.model_dump(include=fields) == key]
            peers = [peer for peer in peers if peer.model_dump(include=fields) == key]
    return candidates[0] if candidates else None


def _missing(run: RunRecord, where: str) -> RunRecord:
    """A gate that passed when a run was left out would guard nothing."""
    known = run.model_dump(include={"kernel", "variant", "runner", "device", "size", "params", "cache"})
    known["sizes"] = [AtSize(size=own.size, params=own.params) for own in run.sizes]
    return RunRecord(**known, status="skipped", error=f"{where} has no such run")


def _refuse_unmatched(run: RunRecord, where: str) -> RunRecord:
    raise InputError(f"{where} has no run of {run.title} {format_size(run.size | run.params)}")

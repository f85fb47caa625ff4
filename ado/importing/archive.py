"""Load exported audits into this store. Nothing in them is executed."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from ado.loop.archive_check import read_audit, read_files
from ado.loop.iterations import publish
from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord, Group, RunRecord
from ado.results.archive_format import Archive, is_archive, open_archive
from ado.system.errors import InputError
from ado.system.locks import host_lock
from ado.tracking import origins
from ado.tracking.store import Store, audit_key

log = logging.getLogger(__name__)


def import_archives(paths: Sequence[Path | str], name: str | None = None) -> list[RunRecord]:
    """Returns the audits' runs as this store has them. `name` replaces the audit's own."""
    if others := [path for path in paths if not is_archive(path)]:
        raise InputError(f"{others[0]} is not an exported audit; import archives and reports separately")
    if name is not None and len(paths) > 1:
        raise InputError("--audit names one archive's audit, and there are several")
    with ExitStack() as stack:
        archives = [stack.enter_context(open_archive(Path(path))) for path in paths]
        audits = [read_audit(archive) for archive in archives]
        store = Logbook().store
        # The lock under which audits get their names, so that two imports at once make one copy.
        stack.enter_context(host_lock(f"audit names {audit_key(store.location.uri)[:12]}"))
        loaded = [
            _load(store, archive, theirs, name) for archive, theirs in zip(archives, audits, strict=True)
        ]
    return [run for audit in loaded for run in audit.iterations + audit.others]


def _load(store: Store, archive: Archive, theirs: AuditRecord, name: str | None) -> AuditRecord:
    origin = {member.run_id: member.origin for member in archive.manifest.runs}
    ours = _earlier_copy(store, theirs, origin, name) or _new_audit(store, theirs, name)
    by_origin = {first: run_id for run_id, first in origins.members(store, ours.run_id).items()}
    here = {run_id: by_origin[first] for run_id, first in origin.items() if first in by_origin}
    new = [run for run in theirs.iterations + theirs.others if run.run_id not in here]
    for run in new:
        files, exported_id = read_files(archive, run), run.run_id
        run.audit = ours.name
        run.previous_run_id = here.get(run.previous_run_id or "")
        run.baseline_run_id = here.get(run.baseline_run_id or "")
        run.reproduces = here.get(run.reproduces or "")
        origins.create_run(store, run, ours.run_id, origin[exported_id])
        store.finish(run, files, ours.run_id, ours.run_id)
        here[exported_id] = run.run_id
    ours = store.audit(ours.name)
    if len(ours.iterations) == len(theirs.iterations):
        ours.stop_reason = theirs.stop_reason
    publish(store, ours)
    log.info("audit %s: %d runs imported, %d were here already", ours.name, len(new), len(origin) - len(new))
    return ours


def _earlier_copy(
    store: Store, theirs: AuditRecord, origin: dict[str, str], name: str | None
) -> AuditRecord | None:
    """One whose chain is a beginning of the archive's, or the reverse. Chains that forked stay apart."""
    chain = [origin[run.run_id] for run in theirs.iterations]
    for candidate in origins.copies(store, theirs.run_id):
        if name in (None, candidate):
            ours = store.audit(candidate)
            known = origins.members(store, ours.run_id)
            if all(known[run.run_id] == first for run, first in zip(ours.iterations, chain, strict=False)):
                return ours
    return None


def _new_audit(store: Store, theirs: AuditRecord, name: str | None) -> AuditRecord:
    taken = {run.data.tags["ado.name"] for run in store.audits()}
    if name in taken:
        raise InputError(f"audit {name} exists, and is another one than the archive's; choose another name")
    if name is None and theirs.name in taken:
        name = next(free for number in count(2) if (free := f"{theirs.name}.{number}") not in taken)
        log.warning("this store has another audit named %s, so this one is %s", theirs.name, name)
    name = name or theirs.name.replace("\0", " ")
    group = Group(kind="audit", name=name, key=audit_key(name), command=theirs.command)
    origins.create_audit(store, group, theirs.run_id)
    return AuditRecord(name=name, run_id=group.run_id)

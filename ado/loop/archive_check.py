"""Read an archive's runs, and refuse it before anything is logged if any part is unsound."""

import logging
import re
from pathlib import PurePosixPath

from ado.model.record import AuditRecord, RunRecord
from ado.report import notes
from ado.report.page import audit_page
from ado.results.archive_format import MOST_JSON_BYTES, Archive, Member, is_plain_path, member_name
from ado.tracking import layout
from ado.tracking.files import digest
from ado.tracking.location import StoreError
from ado.tracking.store import parse_record

log = logging.getLogger(__name__)

_LATEST = 2**33  # seconds since 1970

# MLflow's UI runs the scripts of a page that it previews. ado's own pages use only these tags.
_PAGES = (".html", ".htm", ".xhtml", ".svg")
_OTHER_MARKUP = re.compile(
    rb"<(?!!doctype html>|/?(html|meta|title|style|h[1-4]|p|span|mark|table|tr|th|td)"
    rb'( (class|style|lang)="[^"<>]*"| charset="utf-8")*>)'
)


def read_audit(archive: Archive) -> AuditRecord:
    """With the ids that the runs had where they were exported."""
    manifest = archive.manifest
    for ids in ([m.run_id for m in manifest.runs], [m.origin for m in manifest.runs]):
        if len(set(ids)) < len(ids):
            raise archive.error("it lists a run twice")
    runs = [_record(archive, member) for member in manifest.runs]
    iterations = sorted(
        (run for run in runs if run.iteration is not None), key=lambda run: run.iteration or 0
    )
    if len({run.iteration for run in iterations}) < len(iterations):
        raise archive.error("two of its runs are the same iteration")
    audit = AuditRecord(
        name=manifest.name,
        run_id=manifest.origin,
        command=manifest.command,
        iterations=iterations,
        others=[run for run in runs if run.iteration is None],
        stop_reason=manifest.stop_reason,
    )
    for run in runs:
        for path in run.artifacts:
            _artifact(archive, run, path)
    _require_showable(archive, audit)
    return audit


def read_files(archive: Archive, run: RunRecord) -> dict[str, bytes]:
    """A page that could run something is renamed, so that it is shown as text."""
    files = {}
    for path in list(run.artifacts):
        if (content := _artifact(archive, run, path)) is None:
            continue
        if path.lower().endswith(_PAGES) and _OTHER_MARKUP.search(content):
            log.warning("%s is not a page that ado writes, so it is kept as %s.txt", path, path)
            del run.artifacts[path]
            path += ".txt"
        files[path] = content
    return files


def _record(archive: Archive, member: Member) -> RunRecord:
    name = member_name(member.run_id, layout.RECORD)
    stored = archive.read(name, MOST_JSON_BYTES)
    if stored is None or digest(stored) != member.record_sha256:
        raise archive.error(f"{name} was {'lost' if stored is None else 'altered'} after the export")
    try:
        record = parse_record(stored, f"run {member.run_id}")
    except (StoreError, RecursionError) as error:
        raise archive.error(str(error)) from None
    record.run_id = member.run_id
    paths = {*record.artifacts, layout.RECORD}
    for path in record.artifacts:
        in_a_file = any(str(folder) in paths for folder in PurePosixPath(path).parents)
        if path == layout.RECORD or in_a_file or not is_plain_path(path):
            raise archive.error(f"the path '{path[:200]}' leads outside its run, or is no plain file name")
    return record


def _artifact(archive: Archive, run: RunRecord, path: str) -> bytes | None:
    """None for one that was lost before the export. Its hash stays, so that it is still reported."""
    content = archive.read(member_name(run.run_id, path))
    if content is not None and digest(content) != run.artifacts[path]:
        raise archive.error(f"{member_name(run.run_id, path)} was altered after the export")
    return content


def _require_showable(archive: Archive, audit: AuditRecord) -> None:
    """A record can have the right types and still make no sense. In the store it would break its readers."""
    links = notes.Links("0")
    try:
        for run in audit.iterations + audit.others:
            if not 0 <= run.started < _LATEST:
                raise ValueError(run.started)
            run.model_dump_json()
            for describe in (layout.run_tags, layout.result_tags, layout.run_metrics, RunRecord.to_json):
                describe(run)
            notes.run_note(run, links, None)
        notes.audit_note(audit, (), links)
        audit_page(audit, {})
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, AssertionError):
        raise archive.error("one of its records is damaged") from None

"""`ado export`: write an audit as one archive."""

import logging
import zipfile
from pathlib import Path

from ado.loop.logbook import Logbook
from ado.results import archive_format
from ado.results.archive_format import MANIFEST, Manifest, Member, member_name
from ado.results.outputs import output_path, replacing
from ado.system.errors import InputError
from ado.system.units import format_bytes
from ado.tracking import integrity, layout, origins
from ado.tracking.files import digest

log = logging.getLogger(__name__)


def export(name: str, output: Path | None = None) -> Path:
    store = Logbook().existing_store()
    audit = store.audit(name)
    if not (runs := audit.iterations + audit.others):
        raise InputError(f"audit {name} has no runs")
    known = origins.members(store, audit.run_id)
    path = output_path(output, name, ".ado.zip")
    members, total = [], 0
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for run in runs:
            checked = integrity.check(store, run)
            if layout.RECORD in checked.damage:
                raise InputError(
                    f"the {layout.RECORD} of run {run.run_id} was altered, so it is not exported"
                )
            for artifact, what in checked.damage.items():
                log.warning("%s of run %s was %s, and is left out", artifact, run.run_id[:8], what)
            for artifact, content in checked.files.items():
                if len(content) > archive_format.MOST_MEMBER_BYTES:
                    log.warning("%s of run %s is too large, and is left out", artifact, run.run_id[:8])
                    continue
                archive.writestr(member_name(run.run_id, artifact), content)
                total += len(content)
            if total > archive_format.MOST_BYTES:
                limit = format_bytes(archive_format.MOST_BYTES)
                raise InputError(f"audit {name} is over {limit}, which no import takes; copy mlruns/ instead")
            record_hash = digest(checked.files[layout.RECORD])
            members.append(Member(run_id=run.run_id, origin=known[run.run_id], record_sha256=record_hash))
        manifest = Manifest(
            name=name[:1000],
            origin=origins.origin_of(store.client.get(audit.run_id)),
            command=audit.command,
            stop_reason=audit.stop_reason,
            runs=members,
        )
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))
    return path

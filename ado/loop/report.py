"""`ado report`: write an audit as one HTML page."""

import logging
from pathlib import Path

from ado.loop.logbook import Logbook
from ado.report.page import Evidence, audit_page
from ado.results.outputs import output_path, replacing
from ado.system.errors import InputError
from ado.tracking import integrity

log = logging.getLogger(__name__)


def report(name: str, output: Path | None = None) -> Path:
    store = Logbook().existing_store()
    audit = store.audit(name)
    if not audit.iterations:
        raise InputError(f"audit {name} has no iterations")
    evidence = {}
    for run in audit.iterations:
        checked = integrity.check(store, run)
        evidence[run.run_id] = Evidence.of(checked.files, checked.damage)
        for artifact, what in checked.damage.items():
            log.warning("%s of run %s was %s, and the page says so", artifact, run.run_id[:8], what)
    path = output_path(output, name, ".html")
    with replacing(path) as file:
        file.write(audit_page(audit, evidence))
    return path

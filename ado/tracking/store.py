"""Write and read runs, parent runs and audits."""

import json
import logging
import re
from collections.abc import Mapping

from pydantic import ValidationError

from ado.model.record import FORMAT_VERSION, AuditRecord, Group, RunRecord
from ado.report.notes import VIEW, Links, run_note
from ado.system.errors import InputError, unknown
from ado.tracking import layout, owners
from ado.tracking.client import Client, Run, local_folder
from ado.tracking.files import Files, digest
from ado.tracking.location import Location, StoreError

log = logging.getLogger(__name__)


def audit_key(name: str) -> str:
    """Searches use this, so that no name needs quoting in a filter."""
    return digest(name.encode(errors="replace"))


class Store:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.client = Client(location)
        self.links = Links(self.client.experiment_id)
        self._runs: dict[str, Run] = {}

    def begin(self, record: RunRecord, parent_id: str | None, audit_id: str | None = None) -> None:
        """Open a run before it is measured, so that a kill leaves a trace. Sets `record.run_id`."""
        run = self._create(record, parent_id, audit_id)
        self.client.write(run, {layout.RECORD: record.model_dump_json().encode()})

    def finish(
        self, record: RunRecord, files: Files, parent_id: str | None, audit_id: str | None = None
    ) -> None:
        """Log a run whole, or add to one that is logged. The status comes last: only then does it count."""
        run = self._run(record.run_id) if record.run_id else self._create(record, parent_id, audit_id)
        with self.client.guard():
            record.artifacts |= {path: digest(content) for path, content in files.items()}
        stored = record.model_dump_json().encode()
        self.client.write(run, {**files, layout.RECORD: stored})
        tags = layout.run_tags(record) | layout.result_tags(record) | _links(parent_id, audit_id)
        tags |= {layout.NOTE: run_note(record, self.links, audit_id), layout.RECORD_HASH: digest(stored)}
        self.client.log(record.run_id, tags, layout.run_params(record), layout.run_metrics(record))
        self.client.set_status(record.run_id, layout.STATUSES.get(record.status, "FAILED"))

    def open_group(self, group: Group) -> None:
        """Create a parent run, or reopen the one with `group.run_id`."""
        if group.run_id:
            self.client.log(group.run_id, owners.owner_tags())
            self.client.set_status(group.run_id, "RUNNING")
        else:
            run = self.client.create(group.name, layout.group_tags(group) | owners.owner_tags())
            group.run_id = run.info.run_id
            self._runs[group.run_id] = run

    def describe_group(
        self, run_id: str, files: Files, tags: Mapping[str, str], metrics: Mapping[str, float] | None = None
    ) -> None:
        self.client.write(self._run(run_id), files)
        self.client.log(run_id, tags, metrics=metrics)

    def find_group(self, kind: str, key: str) -> Group | None:
        found = self.client.search(f"tags.`ado.key` = '{key}'", f"tags.`{layout.KIND}` = '{kind}'", limit=1)
        self._runs |= {run.info.run_id: run for run in found}
        return layout.group_from(found[0].info.run_id, found[0].data.tags) if found else None

    def audits(self) -> list[Run]:
        return self.client.search(f"tags.`{layout.KIND}` = 'audit'")

    def find_audit(self, name: str) -> AuditRecord | None:
        group = self.find_group("audit", audit_key(name))
        if group is None:
            return None
        members = self.client.search(f"tags.`{layout.AUDIT_ID}` = '{group.run_id}'")
        records = [self._record(run) for run in reversed(members) if run.info.status != "RUNNING"]
        return AuditRecord(
            name=name,
            run_id=group.run_id,
            command=group.command,
            iterations=sorted(
                (r for r in records if r.iteration is not None), key=lambda r: r.iteration or 0
            ),
            others=[record for record in records if record.iteration is None],
            stop_reason=self._runs[group.run_id].data.tags.get("ado.stop_reason") or None,
        )

    def audit(self, name: str) -> AuditRecord:
        if (found := self.find_audit(name)) is None:
            raise InputError(unknown("audit", name, [run.data.tags["ado.name"] for run in self.audits()]))
        return found

    def run(self, reference: str) -> RunRecord:
        """By run id, a prefix of one, or AUDIT:N."""
        name, colon, index = reference.rpartition(":")
        if colon and re.fullmatch(r"-?\d+|best", index):
            return _iteration(self.audit(name), index)
        hexadecimal = re.fullmatch(r"[0-9a-f]{1,32}", reference)
        found = self.client.search(f"attributes.run_id LIKE '{reference}%'", limit=2) if hexadecimal else []
        if not found:
            hint = (
                f"; for an iteration, write {reference}:0"
                if self.find_group("audit", audit_key(reference))
                else ""
            )
            raise InputError(f"'{reference}' is no run id, AUDIT:N or file that {self.location} knows{hint}")
        if len(found) > 1:
            raise InputError(f"more than one run id starts with '{reference}'; give more of it")
        if (kind := found[0].data.tags.get(layout.KIND)) != "run":
            raise InputError(
                f"{reference} is {f'the parent run of a whole {kind}' if kind else 'not a run of ado'}"
            )
        return self._record(found[0])

    def with_content(self, content_key: str) -> list[RunRecord]:
        """The finished runs of exactly this content, newest first."""
        runs = self.client.search(f"tags.`ado.content_key` = '{content_key}'", limit=20)
        return [self._record(run) for run in runs if run.info.status in ("FINISHED", "FAILED")]

    def save_view(self) -> None:
        """Store the view that `Links.runs` opens."""
        view = layout.runs_view()
        with self.client.guard():
            self.client.mlflow.set_experiment_tag(
                self.client.experiment_id, f"mlflow.sharedViewState.{VIEW}", view
            )

    def read(self, run_id: str, path: str) -> bytes | None:
        return self.client.read(self._run(run_id), path)

    def address(self, run_id: str, path: str) -> str:
        """Where a person finds an artifact: a file's path, or a server's page."""
        folder = local_folder(self._run(run_id))
        return (
            str(folder / path)
            if folder
            else f"{str(self.location).rstrip('/')}/{self.links.artifact(run_id, path)}"
        )

    def tags(self, run_id: str) -> dict[str, str]:
        return dict(self.client.get(run_id).data.tags)

    def mark_orphans(self) -> None:
        """Close the runs of this host's dead processes. Those of other hosts cannot be judged from here."""
        running = self.client.search(
            "attributes.status = 'RUNNING'", f"tags.`{owners.HOST}` = '{owners.host_key()}'"
        )
        for stale in running:
            if owners.is_alive(stale.data.tags.get(owners.PROCESS, "")):
                continue
            # It may have finished between the search and its process's end.
            run = self._runs[stale.info.run_id] = self.client.get(stale.info.run_id)
            if run.info.status != "RUNNING":
                continue
            log.warning(
                "run %s was left open by a process that died, and is now marked killed", run.info.run_id
            )
            tags = run.data.tags
            if tags.get(layout.KIND) == "run" and self.client.read(run, layout.RECORD):
                record = self._record(run)
                # A whole record means that only the last steps of logging were missed.
                if not record.artifacts:
                    record.status, record.error = "killed", "its process died before the run ended"
                self.finish(record, {}, tags.get(layout.PARENT), tags.get(layout.AUDIT_ID))
            else:
                self.client.log(run.info.run_id, {"ado.status": "killed", layout.AUDIT_ID: ""})
                self.client.set_status(run.info.run_id, "KILLED")

    def _create(self, record: RunRecord, parent_id: str | None, audit_id: str | None) -> Run:
        tags = layout.run_tags(record) | _links(parent_id, audit_id) | owners.owner_tags()
        run = self.client.create(tags.pop("mlflow.runName"), tags, record.started)
        record.run_id = run.info.run_id
        self._runs[record.run_id] = run
        return run

    def _run(self, run_id: str) -> Run:
        if run_id not in self._runs:
            self._runs[run_id] = self.client.get(run_id)
        return self._runs[run_id]

    def _record(self, run: Run) -> RunRecord:
        run_id = run.info.run_id
        self._runs[run_id] = run
        stored = self.client.read(run, layout.RECORD)
        if stored is None:
            raise StoreError(
                f"run {run_id} has lost its {layout.RECORD}, which was under {run.info.artifact_uri}"
            )
        if run.info.status != "RUNNING" and run.data.tags.get(layout.RECORD_HASH, digest(stored)) != digest(
            stored
        ):
            log.warning("the %s of run %s was altered after it was logged", layout.RECORD, run_id)
        return parse_record(stored, f"run {run_id}")


def parse_record(stored: bytes, what: str) -> RunRecord:
    try:
        data = json.loads(stored)
        if data["format"] > FORMAT_VERSION:
            raise StoreError(f"{what} has format {data['format']}, from a newer ado; upgrade to read it")
        return RunRecord.model_validate(data)
    except (ValidationError, ValueError, KeyError, TypeError):
        raise StoreError(f"the {layout.RECORD} of {what} is damaged") from None


def _links(parent_id: str | None, audit_id: str | None) -> dict[str, str]:
    return {name: value for name, value in ((layout.PARENT, parent_id), (layout.AUDIT_ID, audit_id)) if value}


def _iteration(audit: AuditRecord, index: str) -> RunRecord:
    by_index = {str(run.iteration): run for run in audit.iterations}
    by_index |= {str(-back): run for back, run in enumerate(reversed(audit.iterations), start=1)}
    found = audit.best if index == "best" else by_index.get(index)
    if found is None:
        known = ", ".join(str(run.iteration) for run in audit.iterations) or "none"
        raise InputError(f"audit {audit.name} has no iteration {index} (it has: {known})")
    return found

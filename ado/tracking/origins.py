"""Remember where an imported run was first logged, since MLflow gives each copy a new id."""

from ado.model.record import Group, RunRecord
from ado.tracking import layout, owners
from ado.tracking.client import Run
from ado.tracking.store import Store

ORIGIN = "ado.origin_id"


def origin_of(run: Run) -> str:
    return str(run.data.tags.get(ORIGIN, run.info.run_id))


def members(store: Store, audit_id: str) -> dict[str, str]:
    """The origins of an audit's runs, by run id."""
    runs = store.client.search(f"tags.`{layout.AUDIT_ID}` = '{audit_id}'")
    return {run.info.run_id: origin_of(run) for run in runs if run.info.status != "RUNNING"}


def copies(store: Store, origin: str) -> list[str]:
    """The names of the audits that are this one or copies of it, oldest first."""
    return [run.data.tags["ado.name"] for run in reversed(store.audits()) if origin_of(run) == origin]


def create_audit(store: Store, group: Group, origin: str) -> None:
    """The origin is written with the run, so that no kill leaves a copy that cannot be recognised."""
    tags = layout.group_tags(group) | owners.owner_tags() | {ORIGIN: origin}
    group.run_id = store.client.create(group.name, tags).info.run_id
    store.client.set_status(group.run_id, "FINISHED")


def create_run(store: Store, record: RunRecord, audit_id: str, origin: str) -> None:
    """Sets `record.run_id`. `Store.finish` does the rest."""
    tags = layout.run_tags(record) | owners.owner_tags()
    tags |= {layout.PARENT: audit_id, layout.AUDIT_ID: audit_id, ORIGIN: origin}
    record.run_id = store.client.create(tags.pop("mlflow.runName"), tags, record.started).info.run_id

"""How records appear in MLflow. `record.json` is the truth; the rest serves search and the UI."""

import getpass
import json
import os
from contextlib import suppress

from ado.model.record import FORMAT_VERSION, Group, RunRecord
from ado.system.units import format_size

RECORD = "record.json"
NOTE = "mlflow.note.content"
PARENT = "mlflow.parentRunId"
KIND = "ado.kind"
AUDIT_ID = "ado.audit_id"
RECORD_HASH = "ado.record_sha256"

STATUSES = {"ok": "FINISHED", "skipped": "FINISHED", "killed": "KILLED"}

_TAGGED_FIELDS = (
    "kernel", "variant", "runner", "device", "audit", "iteration", "decision", "previous_run_id",
    "baseline_run_id", "content_key", "hypothesis", "error", "reproduces",
)  # fmt: skip


def run_name(record: RunRecord) -> str:
    if record.audit is not None:
        return record.label + (" (skipped)" if record.status == "skipped" else "")
    return " ".join(filter(None, (record.variant or record.kernel, format_size(record.size | record.params))))


def run_tags(record: RunRecord) -> dict[str, str]:
    tags = {
        f"ado.{name}": str(value) for name in _TAGGED_FIELDS if (value := getattr(record, name)) is not None
    }
    if versions := record.environment.versions:
        tags["ado.versions"] = ", ".join(f"{name} {text}" for name, text in versions.items())
    if commit := record.environment.git.get("commit"):
        tags |= {
            "mlflow.source.git.commit": str(commit),
            "ado.git_dirty": str(record.environment.git["dirty"]),
        }
    return tags | _common("run", record.format) | {"mlflow.runName": run_name(record)[:250]}


def result_tags(record: RunRecord) -> dict[str, str]:
    tags: dict[str, str] = {"ado.status": record.status, "ado.bound": record.diagnosis.bound}
    tags["ado.findings"] = " ".join(finding.id for finding in record.diagnosis.findings)
    # MLflow's metrics have no room for an origin, and `model.` marks only the modelled ones.
    for origin in ("counted", "declared"):
        if names := [name for name, found in record.profile.metrics.origins.items() if found == origin]:
            tags[f"ado.origin.{origin}"] = " ".join(names)
    return tags | ({"ado.verdict": record.comparison.verdict} if record.comparison else {})


def run_params(record: RunRecord) -> dict[str, str]:
    named = {
        name: getattr(record, name) for name in ("kernel", "variant", "runner", "device", "cache", "seed")
    }
    named |= {f"size.{name}": value for name, value in record.size.items()}
    named |= {f"params.{name}": value for name, value in record.params.items()}
    return {name: str(value) for name, value in named.items() if value is not None}


def run_metrics(record: RunRecord) -> dict[str, float]:
    metrics: dict[str, float] = dict(record.profile.metrics.values)
    if record.comparison and record.comparison.speedup:
        prefix = "model." if "model." in (record.comparison.metric or "") else ""
        metrics[f"{prefix}speedup"] = record.comparison.speedup
    return metrics


def group_tags(group: Group) -> dict[str, str]:
    tags = {
        "ado.name": group.name,
        "ado.key": group.key,
        "ado.command": group.command,
        PARENT: group.parent_id,
    }
    return _common(group.kind, FORMAT_VERSION) | {name: value for name, value in tags.items() if value}


def group_from(run_id: str, tags: dict[str, str]) -> Group:
    return Group(
        kind=tags[KIND],
        name=tags["ado.name"],
        key=tags["ado.key"],
        run_id=run_id,
        parent_id=tags.get(PARENT),
        command=tags.get("ado.command"),
    )


def runs_view() -> str:
    """The saved view of the runs table, since MLflow's default one shows no metric."""
    metrics = ("time.p50_us", "profile.time_us", "model.time_us", "speedup", "roofline.pct_of_roof")
    tags = ("runner", "device", "decision", "bound", "findings")
    columns = [*(f"metrics.`{name}`" for name in metrics), *(f"tags.`ado.{name}`" for name in tags)]
    return json.dumps({"selectedColumns": columns})


def _common(kind: str, format_version: int) -> dict[str, str]:
    user = str(os.getuid())
    # A container's user often has no name.
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return {KIND: kind, "ado.format": str(format_version), "mlflow.user": user, "mlflow.source.name": "ado"}

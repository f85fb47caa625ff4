"""`ado history`: the audits in the store, or one audit's iterations."""

from datetime import UTC, datetime
from typing import Any

from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord


def list_audits() -> list[dict[str, Any]]:
    """Newest first, from the parent runs alone."""
    logbook = Logbook()
    if logbook.is_empty:
        return []
    listed = []
    for run in logbook.store.audits():
        tags = run.data.tags
        listed.append(
            {
                "audit": tags["ado.name"],
                "run_id": run.info.run_id,
                "started": datetime.fromtimestamp(run.info.start_time / 1e3, UTC).isoformat(
                    timespec="seconds"
                ),
                **{name: tags.get(f"ado.{name}") for name in ("kernel", "runner", "device")},
                "iterations": int(tags.get("ado.iterations", 0)),
                **{name: tags.get(f"ado.{name}") for name in ("best", "best_run_id", "best_time")},
                "speedup": float(tags["ado.total_speedup"]) if tags.get("ado.total_speedup") else None,
                "stop_reason": tags.get("ado.stop_reason") or None,
            }
        )
    return listed


def read_audit(name: str) -> AuditRecord:
    return Logbook().existing_store().audit(name)

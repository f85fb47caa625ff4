"""Check a stored run's files against the hashes that were taken as it was logged."""

from dataclasses import dataclass, field

from ado.model.record import RunRecord
from ado.system.errors import InputError
from ado.tracking import layout
from ado.tracking.files import digest
from ado.tracking.store import Store


@dataclass
class Checked:
    files: dict[str, bytes] = field(default_factory=dict)  # the intact ones
    damage: dict[str, str] = field(default_factory=dict)  # `lost` or `altered`, by path


def check(store: Store, record: RunRecord) -> Checked:
    """The record holds its artifacts' hashes, and the database holds the record's."""
    if (record_hash := store.tags(record.run_id).get(layout.RECORD_HASH)) is None:
        raise InputError(f"run {record.run_id} has not finished")
    hashes = record.artifacts | {layout.RECORD: record_hash}
    checked = Checked()
    for path, expected in hashes.items():
        content = store.read(record.run_id, path)
        if content is None:
            checked.damage[path] = "lost"
        elif digest(content) != expected:
            checked.damage[path] = "altered"
        else:
            checked.files[path] = content
    return checked

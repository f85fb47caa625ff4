"""Finished measurements that the store could not take, kept on disk until it can."""

import base64
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ado.model.base import Stored
from ado.model.record import Group, RunRecord
from ado.system.cache import cache_dir, write_atomically
from ado.tracking.files import Files, digest
from ado.tracking.location import Location

log = logging.getLogger(__name__)


class Pending(Stored):
    record: RunRecord
    files: dict[str, str] = {}  # base64
    audit: str | None = None
    parent: Group | None = None
    parent_id: str | None = None

    def contents(self) -> dict[str, bytes]:
        return {path: base64.b64decode(text) for path, text in self.files.items()}


def identity(record: RunRecord) -> str:
    """Sorts by age, and stays the same when a run is kept again with more added, as a sweep's winner is."""
    what = repr((record.kernel, record.variant, record.params, record.content_key))
    return f"{record.started:.6f}-{digest(what.encode(errors='replace'))[:8]}"


def keep(location: Location, entry: Pending, files: Files) -> Path | None:
    """Try each place in turn, since a full disk may hold more than one of them."""
    for name, content in files.items():
        entry.files[name] = base64.b64encode(
            content if isinstance(content, bytes) else content.read_bytes()
        ).decode()
    for folder in _folders(location):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if _is_ours(folder):
                path = folder / f"{identity(entry.record)}.json"
                write_atomically(path, entry.model_dump_json().encode())
                return path
    log.error("no folder can take the measurement either, so it follows as one line of JSON")
    print(json.dumps(entry.record.model_dump(mode="json")), file=sys.stderr)
    return None


def any_waiting(location: Location) -> bool:
    return bool(_paths(location))


def waiting(location: Location) -> Iterator[Pending]:
    """Oldest first. Each is removed when the caller asks for the next, so an error leaves it in place."""
    for path in _paths(location):
        with suppress(Timeout), FileLock(path.parent / ".lock", timeout=0):
            try:
                entry = Pending.model_validate_json(path.read_bytes())
            except FileNotFoundError:
                continue
            except ValidationError:
                log.warning("%s is damaged, and is left where it is", path)
                continue
            yield entry
            path.unlink()


def _paths(location: Location) -> list[Path]:
    paths = [path for folder in _folders(location) if _is_ours(folder) for path in folder.glob("*.json")]
    return sorted(paths, key=lambda path: path.name)


def _is_ours(folder: Path) -> bool:
    return folder.is_dir() and folder.stat().st_uid == os.getuid()


def _folders(location: Location) -> Iterator[Path]:
    name = digest(f"{location.uri} {location.experiment}".encode())[:16]
    if location.database:
        yield location.folder / "pending" / name
    with suppress(OSError):
        yield cache_dir("pending") / name
    for shared in (tempfile.gettempdir(), "/dev/shm"):
        yield Path(shared, f"ado-pending-{os.getuid()}-{name}")

"""Locks between processes. The system releases one when its holder dies."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def host_lock(resource: str) -> Iterator[None]:
    """Hold a GPU or the CPU against every other ado process on this host, whoever runs it."""
    # Not TMPDIR: Slurm and test runners give each job its own, and the jobs would not see each other.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    folder = shared / "ado-locks"
    folder.mkdir(exist_ok=True)
    with suppress(PermissionError):
        folder.chmod(0o777)
    with file_lock(folder / (re.sub(r"\W", "-", resource) + ".lock"), f"the {resource}"):
        yield


@contextmanager
def file_lock(path: Path, what: str) -> Iterator[None]:
    lock = FileLock(path, mode=0o666)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("waiting for %s, which another ado process holds", what)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()

"""The user's cache folder, and writes that other processes never see half done."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ado.system.errors import InputError


def cache_dir(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = base / "ado" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a place for a file or folder, which takes the name `path` once it is whole."""
    # Not mkstemp, whose files only their owner can read: a store may be shared.
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
        raise


def write_atomically(path: Path, content: bytes | Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content) if isinstance(content, bytes) else shutil.copyfile(content, draft)


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """`replacing`, for a file that the user named."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None

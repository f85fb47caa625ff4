"""The files that `ado report` and `ado export` write for an audit."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ado.system.errors import InputError


def output_path(wanted: Path | None, audit: str, suffix: str) -> Path:
    """An audit's name can be any text, so only its plain characters name a file."""
    name = (re.sub(r"[^\w.-]+", "-", audit)[:60].strip(".-") or "audit") + suffix
    return Path(name) if wanted is None else wanted / name if wanted.is_dir() else wanted


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An earlier file of that name stays whole until the new one is."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()

"""Artifacts as files: their hashes, and paths that stay inside their folder."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from shutil import copyfile

from ado.system.cache import write_atomically
from ado.tracking.location import StoreError

Files = Mapping[str, bytes | Path]


def digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def inside(folder: Path, path: str) -> Path:
    """Artifact paths can come from other people's records, so none may leave its folder."""
    parts = path.split("/")
    if any(part in ("", ".", "..") or "\0" in part for part in parts):
        raise StoreError(f"the artifact path '{path}' leads outside its run")
    return folder.joinpath(*parts)


def write_folder(folder: Path, files: Files) -> None:
    for path, content in files.items():
        target = inside(folder, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            copyfile(content, target)
        else:
            write_atomically(target, content)

"""A run as a folder: its record beside its files. It waits, is stored and is archived in this one form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ado.model.record import FORMAT_VERSION, BaseRecord, Group, RunRecord
from ado.system.errors import DamagedRun
from ado.system.files import write_atomically

RECORD = "record.json"
GROUP = "group.json"  # in its place, for a parent run

Files = Mapping[str, bytes | Path]
M = TypeVar("M", bound=BaseRecord)


@dataclass
class RunFolder:
    record: RunRecord | Group
    files: dict[str, bytes | Path] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        name = GROUP if isinstance(self.record, Group) else RECORD
        write_files(path, {**self.files, name: self.record.model_dump_json().encode()})


def read_folder(path: Path) -> RunFolder:
    files = list_files(path)
    if files.pop(GROUP, None):
        return RunFolder(parse_record((path / GROUP).read_bytes(), "a parent run", Group), files)
    files.pop(RECORD, None)
    return RunFolder(parse_record((path / RECORD).read_bytes(), "the run", RunRecord), files)


def list_files(folder: Path) -> dict[str, bytes | Path]:
    return {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}


def write_files(folder: Path, files: Files) -> None:
    for path, content in files.items():
        write_atomically(inside(folder, path), content)


def parse_record(stored: bytes, what: str, kind: type[M]) -> M:
    try:
        data = json.loads(stored)
        if data["format"] > FORMAT_VERSION:
            raise DamagedRun(f"{what} has format {data['format']}, from a newer ado; upgrade to read it")
        return kind.model_validate(data)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedRun(f"the {RECORD} of {what} is damaged") from None


def inside(folder: Path, path: str) -> Path:
    """Artifact paths can come from other people's records, so none may leave its folder."""
    parts = path.split("/")
    if any(part in ("", ".", "..") or "\0" in part for part in parts):
        raise DamagedRun(f"the artifact path '{path}' leads outside its run")
    return folder.joinpath(*parts)

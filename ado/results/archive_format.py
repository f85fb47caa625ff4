"""An exported audit: a zip file with a manifest, and each run's files under runs/ID/.

It may come from anyone, so it is never unpacked: members are read by name, within limits.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from ado.config.validation import validate
from ado.model.base import Stored
from ado.system.errors import InputError
from ado.system.units import format_bytes

FORMAT = 1
MANIFEST = "ado-audit.json"

MOST_BYTES = 2_000_000_000
MOST_MEMBER_BYTES = 500_000_000
MOST_JSON_BYTES = 50_000_000
MOST_MEMBERS = 50_000

_ZIP_MAGIC = b"PK\x03\x04"
# bzip2 and LZMA unpack without regard to a member's declared size.
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]


class Member(Stored):
    run_id: RunId
    origin: RunId  # its id in the store that first logged it
    record_sha256: str


class Manifest(Stored):
    format: int = FORMAT
    name: str = Field(min_length=1, max_length=1000)
    origin: RunId
    command: str | None = None
    stop_reason: str | None = None
    runs: list[Member] = Field(min_length=1)


def member_name(run_id: str, path: str) -> str:
    return f"runs/{run_id}/{path}"


def is_archive(path: Path | str) -> bool:
    """Any zip file: no profiler writes one, and `open_archive` explains a wrong one best."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    except OSError:
        return False


class Archive:
    def __init__(self, path: Path, zipped: zipfile.ZipFile) -> None:
        self.path = path
        self._zip = zipped
        self._members = {info.filename: info for info in zipped.infolist() if not info.is_dir()}
        self._check_members()
        self.manifest = self._read_manifest()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def read(self, name: str, most: int = MOST_MEMBER_BYTES) -> bytes | None:
        if (info := self._members.get(name)) is None:
            return None
        if info.file_size > most:
            raise self.error(f"{name} is larger than the limit of {format_bytes(most)}")
        with _explained(self.path), self._zip.open(info) as member:
            return member.read(info.file_size)

    def _check_members(self) -> None:
        if MANIFEST not in self._members:
            raise self.error(f"this zip file has no {MANIFEST}, so `ado export` did not write it; unpack it")
        if len(self._members) > MOST_MEMBERS:
            raise self.error(f"it holds more than the limit of {MOST_MEMBERS:,} files")
        if sum(info.file_size for info in self._members.values()) > MOST_BYTES:
            raise self.error(f"it unpacks to more than the limit of {format_bytes(MOST_BYTES)}")
        for name, info in self._members.items():
            if not is_plain_path(name):
                raise self.error(f"the path '{name[:200]}' leads outside its run, or is no plain file name")
            if info.compress_type not in _COMPRESSIONS or info.flag_bits & 1:
                raise self.error(f"{name} is encrypted, or compressed in a way that ado does not write")

    def _read_manifest(self) -> Manifest:
        try:
            data = json.loads(self.read(MANIFEST, MOST_JSON_BYTES) or b"")
            json.dumps(data, ensure_ascii=False).encode()  # half a surrogate pair fits in no database
            if data["format"] > FORMAT:
                raise self.error(f"it has format {data['format']}, from a newer ado; upgrade to read it")
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self.error(f"its {MANIFEST} is damaged") from None
        return validate(Manifest, data, f"{self.path}: {MANIFEST}")


def is_plain_path(path: str) -> bool:
    parts = path.split("/")
    fits = all(0 < len(part.encode(errors="replace")) < 250 and part not in (".", "..") for part in parts)
    return fits and len(path) < 1000 and not re.search(r"[\\\x00-\x1f]|^[A-Za-z]:", path)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with _explained(path):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: it is larger than the limit of {format_bytes(MOST_BYTES)}")
        zipped = zipfile.ZipFile(path)
    with zipped:
        yield Archive(path, zipped)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
        raise InputError(f"{path}: the archive is cut off or damaged") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the archive: {error.strerror}") from None

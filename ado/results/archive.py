"""An exported audit: a zip file with a manifest, and each run's folder under runs/ID/.

It may come from anyone, so it is never unpacked: members are read by name, within limits.
"""

import json
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field, StringConstraints

from ado.model.base import Stored, validate
from ado.model.record import AuditRecord, RunRecord
from ado.results.folder import RECORD, parse_record
from ado.system.errors import DamagedRun, InputError
from ado.system.files import digest, output_file
from ado.system.units import format_bytes

log = logging.getLogger(__name__)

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
    origin: RunId  # its uid
    record_sha256: str


class Manifest(Stored):
    format: int = FORMAT
    name: str = Field(min_length=1, max_length=1000)
    origin: RunId
    command: str | None = None
    stop_reason: str | None = None
    runs: list[Member] = Field(min_length=1)


def write_archive(path: Path, audit: AuditRecord, files: Iterable[Mapping[str, bytes]]) -> None:
    """`files` are those of each run in turn."""
    members, total = [], 0
    with output_file(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for run, contents in zip(audit.runs, files, strict=True):
            record = run.model_dump_json().encode()
            for name, content in {**contents, RECORD: record}.items():
                if len(content) > MOST_MEMBER_BYTES:
                    log.warning("%s of run %s is too large, and is left out", name, run.run_id[:8])
                    continue
                archive.writestr(f"runs/{run.run_id}/{name}", content)
                total += len(content)
            if total > MOST_BYTES:
                limit = format_bytes(MOST_BYTES)
                raise InputError(f"audit {audit.name} is over {limit}; import the whole of mlruns/ instead")
            members.append(Member(run_id=run.run_id, origin=run.uid, record_sha256=digest(record)))
        told = audit.model_dump(include={"command", "stop_reason"})
        manifest = Manifest(name=audit.name[:1000], origin=audit.uid, runs=members, **told)
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))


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
    """Checked whole as it is opened. The runs of `audit` have the ids of the store that exported them."""

    def __init__(self, path: Path, zipped: zipfile.ZipFile) -> None:
        self.path = path
        self._zip = zipped
        self._members = {info.filename: info for info in zipped.infolist() if not info.is_dir()}
        self._check_members()
        self.audit = self._read_audit(self._read_manifest())
        for run in self.audit.runs:
            self.files(run)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def files(self, run: RunRecord) -> dict[str, bytes]:
        """Without those that were lost before the export. Their hashes stay, so they are still reported."""
        files = {}
        for path, expected in run.artifacts.items():
            if (content := self._read(name := f"runs/{run.run_id}/{path}")) is not None:
                if digest(content) != expected:
                    raise self.error(f"{name} was altered after the export")
                files[path] = content
        return files

    def _read(self, name: str, most: int = MOST_MEMBER_BYTES) -> bytes | None:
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
            if not _is_plain_path(name):
                raise self.error(f"the path '{name[:200]}' leads outside its run, or is no plain file name")
            if info.compress_type not in _COMPRESSIONS or info.flag_bits & 1:
                raise self.error(f"{name} is encrypted, or compressed in a way that ado does not write")

    def _read_manifest(self) -> Manifest:
        try:
            data = json.loads(self._read(MANIFEST, MOST_JSON_BYTES) or b"")
            json.dumps(data, ensure_ascii=False).encode()  # half a surrogate pair fits in no database
            if data["format"] > FORMAT:
                raise self.error(f"it has format {data['format']}, from a newer ado; upgrade to read it")
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self.error(f"its {MANIFEST} is damaged") from None
        return validate(Manifest, data, f"{self.path}: {MANIFEST}")

    def _read_audit(self, manifest: Manifest) -> AuditRecord:
        runs = [self._record(member) for member in manifest.runs]
        if min(len({run.run_id for run in runs}), len({run.uid for run in runs})) < len(runs):
            raise self.error("it lists a run twice")
        numbered = {run.iteration: run for run in runs if run.iteration is not None}
        others = [run for run in runs if run.iteration is None]
        if len(numbered) + len(others) < len(runs):
            raise self.error("two of its runs are the same iteration")
        told = manifest.model_dump(include={"name", "command", "stop_reason"})
        iterations = [numbered[number] for number in sorted(numbered)]
        return AuditRecord(uid=manifest.origin, iterations=iterations, others=others, **told)

    def _record(self, member: Member) -> RunRecord:
        stored = self._read(name := f"runs/{member.run_id}/{RECORD}", MOST_JSON_BYTES)
        if stored is None or digest(stored) != member.record_sha256:
            raise self.error(f"{name} was {'lost' if stored is None else 'altered'} after the export")
        try:
            record = parse_record(stored, f"run {member.run_id}", RunRecord)
        except DamagedRun as error:
            raise self.error(str(error)) from None
        record.run_id, record.uid, record.parent_id = member.run_id, member.origin, None
        paths = {*record.artifacts, RECORD}
        for path in record.artifacts:
            in_a_file = any(str(folder) in paths for folder in PurePosixPath(path).parents)
            if path == RECORD or in_a_file or not _is_plain_path(path):
                raise self.error(f"the path '{path[:200]}' leads outside its run, or is no plain file name")
        return record


def _is_plain_path(path: str) -> bool:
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

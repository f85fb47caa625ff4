"""An `nsys export` to SQLite, of any version, as a timeline."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ado.system.userfile import UserFile
from ado.timeline.model import (
    API_VERSION,
    HOST_EVENT,
    UNKNOWN,
    HostMemory,
    Kind,
    Names,
    Timeline,
    TracedGpu,
    checked,
    classify_copies,
    kernel_kind,
    link_launches,
    new_activities,
)

MAGIC = b"SQLite format 3\0"

_CUPTI = "CUPTI_ACTIVITY_KIND_"
_METADATA = ("META_DATA_EXPORT", "EXPORT_META_DATA")
_OWN_TABLES = {*_METADATA, "StringIds", "TARGET_INFO_GPU", "ANALYSIS_DETAILS"}

_MIGRATIONS = (11, 12, 13)  # of ENUM_CUDA_MEMCPY_OPER, a table that old exports lack
_FAULT_CAUSES = (2, 3)  # a page fault, and the driver's guess at the next ones

_OP_DETAILS = re.compile(r", (seq|op_id|sizes) = .*", re.DOTALL)  # what PyTorch's emit_nvtx appends
_LOST_EVENTS = re.compile(r"CUDA events might|events (were|was) (lost|dropped)|buffer overflow", re.I)

_PID_MASK = 0xFFFFFF


class Database:
    """A table that is missing reads as empty, and a missing column as unknown."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in listed}

    def columns(self, table: str) -> set[str]:
        return {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}

    def rows(self, table: str, *columns: str, where: str = "1") -> Iterator[tuple[Any, ...]]:
        return self._select(table, [self._first(table, column) for column in columns], where)

    def integers(self, table: str, **columns: str) -> np.ndarray:
        """A record array with a field per keyword. `a|b` takes the first of two columns that has a value."""
        terms = [f"ifnull({self._first(table, column)}, {UNKNOWN})" for column in columns.values()]
        return np.fromiter(self._select(table, terms, "1"), np.dtype([(name, "i8") for name in columns]))

    def strings(self, ids: np.ndarray) -> dict[int, str]:
        """Only those asked for: the table also holds the program's whole output."""
        found: dict[int, str] = {}
        for first in range(0, len(ids), 10_000):
            listed = ",".join(map(str, ids[first : first + 10_000].tolist()))
            rows = self.rows("StringIds", "id", "value", where=f"id IN ({listed})")
            found |= {key: str(value) for key, value in rows}
        return found

    def _first(self, table: str, choices: str) -> str:
        present = self.columns(table)
        names = [f'"{name}"' for name in choices.split("|") if name in present]
        return f"coalesce({', '.join(names)})" if len(names) > 1 else next(iter(names), "NULL")

    def _select(self, table: str, terms: list[str], where: str) -> Iterator[tuple[Any, ...]]:
        if table not in self.tables:
            return iter(())
        return self._connection.execute(f"SELECT {', '.join(terms)} FROM {table} WHERE {where}")


@contextmanager
def _open_database(path: Path, file: UserFile) -> Iterator[Database]:
    """`file` is what the user named, which errors blame. Nothing is written beside it, not even a lock."""
    # SQLite itself pads a last page that is cut short with zeros.
    if path.stat().st_size % _page_size(path):
        raise file.error("the database is cut off or damaged (it ends inside a page)")
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            yield Database(connection)
    except (sqlite3.Error, ValueError, TypeError, OverflowError) as error:
        # The last three come from text or huge numbers where nsys writes integers.
        reason = " ".join(str(error).split())[:120]
        raise file.error(f"the database is cut off or damaged ({reason})") from None


def _page_size(path: Path) -> int:
    with path.open("rb") as stream:
        size = int.from_bytes(stream.read(18)[16:], "big")
    return size if size > 1 else 65536


def read_database(path: Path, file: UserFile) -> Timeline:
    """`path` is `file` itself, or its export."""
    with _open_database(path, file) as db:
        if "StringTable" in db.tables:
            raise file.error("this is nvprof's database, not an export of Nsight Systems; record with nsys")
        if not db.tables & _OWN_TABLES:
            raise file.error("this SQLite database is not an export of Nsight Systems")
        names = Names()
        parts = [
            _read_activities(db, table, names) for table in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE")
        ]
        activities, correlations = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        del parts
        gpus, activities["gpu"] = _identify_gpus(db, activities["process"], activities["gpu"].astype("i8"))
        calls, offered = _read_calls(db, names)
        link_launches(activities, correlations, calls, offered)
        ranges = _read_ranges(db, names)
        metadata = {key: value for table in _METADATA for key, value in db.rows(table, "name", "value")}
        version = metadata.get("EXPORT_PRODUCT_VERSION")
        capture = int(db.integers("ANALYSIS_DETAILS", ns="duration")["ns"].max(initial=0))
        timeline = Timeline(gpus, list(names), activities, calls, ranges, capture or None)
        timeline.version = str(version) if version else None
        said = dict.fromkeys(str(text) for (text,) in db.rows("DIAGNOSTIC_EVENT", "text"))
        lost = [text for text in said if _LOST_EVENTS.search(text)]
        timeline.warnings += [f"nsys reported: {text[:200]}" for text in lost[:3]]
    return checked(timeline, file)


def read_symbols(path: Path, file: UserFile) -> dict[str, str]:
    """The mangled name of each kernel, where the export has it. ncu can match those exactly."""
    with _open_database(path, file) as db:
        pairs = np.unique(db.integers(_CUPTI + "KERNEL", plain="demangledName", mangled="mangledName"))
        texts = db.strings(np.union1d(pairs["plain"], pairs["mangled"]))
    return {
        texts[plain]: texts[mangled] for plain, mangled in pairs.tolist() if texts.keys() >= {plain, mangled}
    }


def _read_activities(db: Database, table: str, names: Names) -> tuple[np.ndarray, np.ndarray]:
    """One table's events, with the device id as `gpu`, and their correlation ids."""
    own_columns = {
        "KERNEL": {"name": "demangledName|shortName|mangledName|name"},
        "MEMCPY": {"bytes": "bytes", "copy": "copyKind", "source": "srcKind", "target": "dstKind"}
        | {"cause": "migrationCause"},
        "MEMSET": {"bytes": "bytes"},
        "GRAPH_TRACE": {"graph": "graphId"},
    }[table]
    common = {"start": "start", "end": "end", "device": "deviceId", "pid": "globalPid", "id": "correlationId"}
    rows = db.integers(_CUPTI + table, **common, **own_columns)
    found = new_activities(len(rows))
    found["start"], found["end"], found["gpu"] = rows["start"], rows["end"], rows["device"].clip(min=0)
    found["start"][(rows["start"] == 0) & (rows["end"] == 0)] = UNKNOWN  # CUPTI failed to time it
    found["process"] = rows["pid"] >> 24
    if table == "KERNEL":
        found["name"] = _named(db, rows["name"], names, str)
        found["kind"] = np.array([kernel_kind(name) for name in names], "i1")[found["name"]]
    elif table == "GRAPH_TRACE":
        found["name"] = [names[f"CUDA graph {graph}"] for graph in rows["graph"].clip(min=0).tolist()]
        found["kind"] = Kind.GRAPH
    elif table == "MEMSET":
        found["name"], found["kind"], found["bytes"] = names["memset"], Kind.MEMSET, rows["bytes"]
    else:
        found["name"], found["bytes"] = names["memcpy"], rows["bytes"]
        _classify_copies(found, rows)
    return found, _correlation_keys(found["process"], rows["id"])


def _classify_copies(copies: np.ndarray, rows: np.ndarray) -> None:
    # nsys numbers the kinds of memory from 0, and CUPTI from 1.
    classify_copies(copies, rows["copy"], rows["source"] + 1, rows["target"] + 1)
    migrated = np.isin(rows["copy"], _MIGRATIONS)
    copies["memory"][migrated] = HostMemory.MANAGED
    copies["memory"][migrated & np.isin(rows["cause"], _FAULT_CAUSES)] = HostMemory.FAULTED


def _read_calls(db: Database, names: Names) -> tuple[np.ndarray, np.ndarray]:
    columns = {"start": "start", "end": "end", "thread": "globalTid", "name": "nameId", "id": "correlationId"}
    rows = db.integers(_CUPTI + "RUNTIME", **columns)
    calls = np.empty(len(rows), HOST_EVENT)
    for column in ("start", "end", "thread"):
        calls[column] = rows[column]
    calls["process"] = rows["thread"] >> 24
    calls["name"] = _named(db, rows["name"], names, lambda name: API_VERSION.sub("", name))
    return calls, _correlation_keys(calls["process"], rows["id"])


def _read_ranges(db: Database, names: Names) -> np.ndarray:
    """Marks and names of domains have no end. A range has a text of its own or a registered one."""
    registered = db.strings(np.unique(db.integers("NVTX_EVENTS", id="textId")["id"]))

    def event(start: int, end: int, thread: int | None, text: object, text_id: int) -> tuple[int, ...]:
        name = _OP_DETAILS.sub("", str(registered.get(text_id) or text or "(unnamed)"))
        return start, end, names[name], (thread or 0) >> 24, thread or 0

    rows = db.rows("NVTX_EVENTS", "start", "end", "globalTid", "text", "textId")
    return np.fromiter((event(*row) for row in rows if None not in row[:2]), HOST_EVENT)


def _named(db: Database, ids: np.ndarray, names: Names, tidy: Callable[[str], str]) -> np.ndarray:
    distinct = np.unique(ids)
    texts = db.strings(distinct)
    indices = [names[tidy(texts.get(key, f"(unnamed {max(key, 0)})"))] for key in distinct.tolist()]
    return np.array(indices, "i4")[np.searchsorted(distinct, ids)]


def _correlation_keys(processes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each process counts its calls by itself, from 1."""
    return np.where(ids > 0, (processes & _PID_MASK) << 32 | (ids & 0xFFFFFFFF), UNKNOWN)


def _identify_gpus(
    db: Database, processes: np.ndarray, devices: np.ndarray
) -> tuple[list[TracedGpu], np.ndarray]:
    """The GPUs in use, and each event's index among them.

    A device id is its process's own: under CUDA_VISIBLE_DEVICES, every rank calls its GPU 0.
    """
    keys, inverse = np.unique((processes & _PID_MASK) << 24 | (devices & _PID_MASK), return_inverse=True)
    pairs = [divmod(key, 1 << 24) for key in keys.tolist()]
    physical = {
        (pid, device): gpu
        for pid, device, gpu in db.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
        if gpu is not None
    }
    mapped = all(pair in physical for pair in pairs)
    ids = [physical[pair] if mapped else pair[1] for pair in pairs]
    device_of = {gpu: device for gpu, (_, device) in zip(ids, pairs, strict=True)}
    # Labels are the program's own numbers, unless those collide.
    labels = device_of if len(set(device_of.values())) == len(device_of) else {gpu: gpu for gpu in device_of}
    order = sorted(labels, key=labels.__getitem__)
    gpus = [TracedGpu(f"GPU {labels[gpu]}", *_describe(db, gpu, mapped)) for gpu in order]
    return gpus, np.array([order.index(gpu) for gpu in ids], int)[inverse]


def _describe(db: Database, gpu: int, physical: bool) -> tuple[str | None, str | None]:
    """The name and architecture. The list can hold other vendors' adapters, which have no CUDA version."""
    columns = (
        "id|deviceId", "cuDevice", "name",
        "computeMajor|computeCapabilityMajor", "computeMinor|computeCapabilityMinor",
    )  # fmt: skip
    listed = [
        row for table in ("TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU") for row in db.rows(table, *columns)
    ]
    ours = [row for row in listed if row[2] and row[3] != 0]
    by_cuda_id = [] if physical else [row for row in ours if row[1] == gpu]
    by_id = [row for row in ours if row[0] == gpu]
    all_alike = ours if len({row[2] for row in ours}) == 1 else []
    for _, _, name, major, minor in by_cuda_id or by_id or all_alike:
        return str(name), f"sm_{major}{minor or 0}" if major else None
    return None, None

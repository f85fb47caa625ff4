"""Small traces whose right values are plain to see, as nsys and PyTorch would write them. Times are in µs."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ado.importing.files import read_files
from ado.model.reader import ImportOptions

H2D, D2H, D2D, UNIFIED_H2D = 1, 2, 8, 11
PAGEABLE, PINNED, DEVICE = 0, 1, 2
_CUPTI = "CUPTI_ACTIVITY_KIND_"


class Trace:
    """Builds an export of nsys. As there, a table exists only if it has rows."""

    def __init__(self):
        self.tables = {"META_DATA_EXPORT": [{"name": "EXPORT_PRODUCT_VERSION", "value": "2025.1.1.0"}]}
        self._strings = {}
        self._correlations = {}

    def add(self, table, **row):
        self.tables.setdefault(table, []).append(row)
        return self

    def kernel(self, name, start, end, gpu=0, pid=1, launched=None):
        return self._activity("KERNEL", start, end, gpu, pid, launched, demangledName=self._id(name))

    def kernels(self, name, count, start, length, gap=0, **options):
        for index in range(count):
            begin = start + index * (length + gap)
            self.kernel(name, begin, begin + length, **options)
        return self

    def copy(self, kind, start, end, size, host=PAGEABLE, gpu=0, cause=None):
        source, target = (host, DEVICE) if kind != D2H else (DEVICE, host)
        columns = {"bytes": size, "copyKind": kind, "srcKind": source, "dstKind": target}
        return self._activity("MEMCPY", start, end, gpu, 1, None, **columns, migrationCause=cause)

    def graph(self, start, end):
        return self._activity("GRAPH_TRACE", start, end, 0, 1, None, graphId=2)

    def call(self, name, start, end, pid=1, correlation=None):
        thread = pid << 24 | 7
        columns = {"globalTid": thread, "nameId": self._id(name), "correlationId": correlation}
        return self.add(_CUPTI + "RUNTIME", **_times(start, end), **columns)

    def range(self, text, start, end, pid=1):
        return self.add("NVTX_EVENTS", **_times(start, end), text=text, globalTid=pid << 24 | 7, textId=None)

    def write(self, path="trace.sqlite"):
        strings = [{"id": key, "value": text} for text, key in self._strings.items()]
        Path(path).unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            for table, rows in (self.tables | ({"StringIds": strings} if strings else {})).items():
                db.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
                marks = ", ".join("?" * len(rows[0]))
                db.executemany(f"INSERT INTO {table} VALUES ({marks})", [list(row.values()) for row in rows])
        return Path(path)

    def record(self, **options):
        return record_of(self.write(), **options)

    def _activity(self, table, start, end, gpu, pid, launched, **columns):
        correlation = self._correlations[pid] = self._correlations.get(pid, 0) + 1
        if launched is not None:
            self.call("cudaLaunchKernel_v7000", launched, launched + 1, pid, correlation)
        where = {"deviceId": gpu, "globalPid": pid << 24, "correlationId": correlation}
        return self.add(_CUPTI + table, **_times(start, end), **where, **columns)

    def _id(self, text):
        return self._strings.setdefault(text, len(self._strings) + 1)


def _times(start, end):
    return {"start": round(start * 1000), "end": round(end * 1000)}


def torch_event(category, name, start, length, pid=0, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": 7,
        "ts": start,
        "dur": length,
        "args": args,
    }


def write_torch(path, events, **header):
    Path(path).write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))
    return Path(path)


def records_of(*paths, **options):
    return [imported.record for imported in read_files(paths, ImportOptions(**options))]


def record_of(*paths, **options):
    (record,) = records_of(*paths, **options)
    return record


def timeline_metrics(record):
    return {name.removeprefix("timeline."): value for name, value in record.profile.metrics.values.items()}


def findings_of(record):
    """By id, in their order."""
    return {finding.id: finding for finding in record.diagnosis.findings}


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes far longer than the analysis of a small trace."""
    for name in ("timeline_picture", "pareto_chart"):
        monkeypatch.setattr(f"ado.timeline.run.{name}", lambda *_: b"")
    monkeypatch.setattr("ado.offload.importing.flame_graph", lambda *_: b"")

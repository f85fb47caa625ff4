"""Files of runs to compare: what `--json` prints, and the smaller baseline kept in a repository."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, Literal

from pydantic import Field, FiniteFloat, PositiveFloat

from ado.analysis.gate import GUARDED
from ado.model.base import Stored, validate
from ado.model.expr import Value
from ado.model.metrics import TIME_METRICS, Origin
from ado.model.profile import Profile
from ado.model.record import AtSize, RunRecord, Status
from ado.system.errors import InputError
from ado.system.files import output_file
from ado.system.userfile import UserFile

FORMAT = 1

_LARGEST = 100_000_000
_KEPT = (*TIME_METRICS, *GUARDED, "model.dram.bytes", "dram.bytes", "launch.registers", "gpu.clock_mhz")


class _Size(Stored):
    size: dict[str, int]
    params: dict[str, Value] = {}
    metrics: dict[str, int | FiniteFloat]
    origins: dict[str, Origin]
    medians_us: list[PositiveFloat] = []


class _Entry(Stored):
    """The part of a run's public JSON that a comparison needs."""

    kernel: str
    variant: str
    runner: str
    device: str
    size: dict[str, int] = {}
    params: dict[str, Value] = {}
    cache: Literal["cold", "hot"] | None = None
    status: Status = "ok"
    error: str | None = None
    run_id: str | None = None
    content_key: str | None = None
    metrics: dict[str, int | FiniteFloat]
    origins: dict[str, Origin]
    medians_us: list[PositiveFloat] = []
    disturbances: list[str] = []
    compilers: list[str] = []
    sizes: list[_Size] = []


class _Document(Stored):
    ado_baseline: int = FORMAT
    runs: list[_Entry] = Field(min_length=1)


def recognises(file: UserFile) -> bool:
    is_object = file.preview.lstrip().startswith("{")
    return is_object and bool(re.search(r'"ado_baseline"\s*:|"runs"\s*:\s*\[', file.preview))


def read(file: UserFile) -> list[RunRecord]:
    file.limit(_LARGEST)
    try:
        data = json.loads(file.read_text())
    except json.JSONDecodeError as error:
        raise file.error(f"this is not valid JSON: {error.msg}", error.lineno) from None
    except (ValueError, RecursionError):
        raise file.error("this JSON is too deep, or holds too long a number") from None
    if isinstance(version := data.get("ado_baseline"), int) and version > FORMAT:
        raise file.error(f"this baseline has format {version}, from a newer ado; upgrade to read it")
    return [_record(entry, file) for entry in validate(_Document, data, str(file.path)).runs]


def write(path: Path, runs: Sequence[RunRecord]) -> None:
    """Without ids, dates or hosts, so that the file changes only when a result or its code does."""
    for run in runs:
        if run.is_failure:
            raise InputError(f"{run.title} has the status {run.status}, so it cannot be a baseline")
    if not (entries := [_entry(run) for run in runs if run.status == "ok"]):
        raise InputError("every run was skipped, so there is nothing to keep as a baseline")
    # Swapped arguments would otherwise destroy a profiler's report.
    if path.is_file() and path.stat().st_size and not recognises(UserFile(path)):
        raise InputError(f"{path} is not a baseline, so --update leaves it alone")
    text = json.dumps({"ado_baseline": FORMAT, "runs": entries}, indent=1) + "\n"
    with output_file(path) as draft:
        draft.write_text(text)


def _entry(run: RunRecord) -> dict[str, Any]:
    entry = _Entry(
        **run.model_dump(include={"kernel", "variant", "runner", "device", "cache"}),
        **_numbers(run),
        # It lets a machine that ran this code time it again, which counted results never need.
        content_key=run.content_key if run.profile.samples_us else None,
        disturbances=run.profile.disturbances,
        compilers=run.profile.compilers,
        sizes=[_Size(**_numbers(own)) for own in run.by_size() if run.sizes],
    )
    return entry.model_dump(mode="json", exclude_defaults=True)


def _numbers(run: RunRecord) -> dict[str, Any]:
    readings = sorted(reading for reading in run.profile.metrics.readings() if reading.name in _KEPT)
    return {
        "size": run.size,
        "params": run.params,
        "metrics": {reading.name: reading.value for reading in readings},
        "origins": {reading.name: reading.origin for reading in readings},
        "medians_us": [median(process) for process in run.profile.samples_us],
    }


def _record(entry: _Entry, file: UserFile) -> RunRecord:
    record = RunRecord(**entry.model_dump(include=set(RunRecord.model_fields) - {"sizes"}, exclude_none=True))
    record.profile = _profile(entry, file)
    record.profile.disturbances, record.profile.compilers = entry.disturbances, entry.compilers
    record.sizes = [
        AtSize(size=own.size, params=own.params, profile=_profile(own, file)) for own in entry.sizes
    ]
    if record.sizes and record.timed_sizes.count(record.size) != 1:
        raise file.error(f"the sizes of {record.title} must hold its size once")
    return record


def _profile(entry: _Entry | _Size, file: UserFile) -> Profile:
    if missing := entry.metrics.keys() - entry.origins.keys():
        raise file.error(f"the metric {min(missing)} has no entry under origins")
    profile = Profile()
    profile.metrics.values, profile.metrics.origins = entry.metrics, entry.origins
    # A lone median must not pass for an exact value: as one process, it gives no interval and no verdict.
    if (p50 := entry.metrics.get("time.p50_us", 0)) > 0:
        profile.samples_us = [[value] for value in entry.medians_us or [p50]]
    return profile

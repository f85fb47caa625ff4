"""The Python API. Each function does what the command of the same name does, and returns a DataFrame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ado.config.request import Request, as_overrides
from ado.importing.files import read_records
from ado.loop import audit as audits
from ado.loop import compare as comparisons
from ado.loop import history as histories
from ado.model.record import RunRecord, comparison_json
from ado.report.tables import RUN_COLUMNS, run_rows
from ado.sweep import run as runs

ConfigDirs = str | Path | Sequence[str | Path]


def run(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a variant, or sweep every setting that is given as a list. Returns a row for each run.

    `ado.run(kernel="gemm", runner="cpu", variant=["naive", "fused"], size={"n": [256, 512]})`
    """
    request = Request([*overrides, *as_overrides(settings)], _folders(config_dir), multirun=None)
    if request.options.audits:
        return audit(*overrides, config_dir=config_dir, **settings)
    return _frame(runs.run(request).runs)


def audit(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a new audit. Returns its iterations, then its yardsticks and skipped variants."""
    records = audits.audit(Request([*overrides, *as_overrides(settings)], _folders(config_dir)))
    frame = _frame([run for record in records for run in record.runs])
    frame.attrs["stop_reason"] = records[-1].stop_reason
    return frame


def compare(
    before: str | Path, after: str | Path, *, force: bool = False, rounds: int | None = None
) -> pd.DataFrame:
    """Compare two runs or report files. Returns one row: verdict, metric, speedup, interval and more."""
    pairs = comparisons.compare(str(before), str(after), read_records, force, rounds)
    return pd.DataFrame([comparison_json(comparisons.worst(pairs).comparison)])


def history(audit: str | None = None) -> pd.DataFrame:
    """The store's audits, or the iterations of one."""
    if audit is None:
        return pd.DataFrame(histories.list_audits())
    record = histories.read_audit(audit)
    frame = _frame(record.iterations)
    frame.attrs["stop_reason"] = record.stop_reason
    return frame


def _folders(config_dir: ConfigDirs) -> Sequence[str | Path]:
    return [config_dir] if isinstance(config_dir, str | Path) else config_dir


def _frame(records: Sequence[RunRecord]) -> pd.DataFrame:
    """A row for each run. `frame.attrs["origins"]` gives each run's origins, by metric."""
    frame = pd.DataFrame(run_rows(records)) if records else pd.DataFrame(columns=list(RUN_COLUMNS))
    frame["iteration"] = frame["iteration"].astype("Int64")
    frame.attrs["origins"] = {run.run_id: run.profile.metrics.origins for run in records}
    return frame

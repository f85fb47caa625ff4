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
from ado.model.record import comparison_json
from ado.report.notebook import results
from ado.sweep import run as runs

ConfigDirs = str | Path | Sequence[str | Path]


def run(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a variant, or sweep every setting that is given as a list. Returns a row for each run.

    `ado.run(kernel="gemm", runner="cpu", variant=["naive", "fused"], size={"n": [256, 512]})`
    """
    request = Request([*overrides, *as_overrides(settings)], _folders(config_dir), multirun=None)
    if request.options.audits:
        return audit(*overrides, config_dir=config_dir, **settings)
    return results(runs.run(request).runs)


def audit(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a new audit. Returns its iterations, then its yardsticks and skipped variants."""
    records = audits.audit(Request([*overrides, *as_overrides(settings)], _folders(config_dir)))
    return results([run for record in records for run in record.runs], records)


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
    return results(record.iterations, [record])


def _folders(config_dir: ConfigDirs) -> Sequence[str | Path]:
    return [config_dir] if isinstance(config_dir, str | Path) else config_dir

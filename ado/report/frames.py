"""Runs as DataFrames, for the Python API and for CSV."""

from collections.abc import Sequence

import pandas as pd

from ado.model.record import RunRecord

_COLUMNS = (
    "run_id", "kernel", "variant", "runner", "device", "cache", "status", "error", "audit", "iteration",
    "previous_run_id", "baseline_run_id", "decision", "hypothesis", "reason",
)  # fmt: skip


def runs_frame(runs: Sequence[RunRecord]) -> pd.DataFrame:
    """A row for each run. `frame.attrs["origins"]` gives each run's origins, by metric."""
    rows = [
        {
            **{name: getattr(run, name) for name in _COLUMNS},
            "speedup": run.comparison.speedup if run.comparison else None,
            "bound": run.diagnosis.bound,
            "findings": [finding.id for finding in run.diagnosis.findings],
            **{f"size.{name}": value for name, value in run.size.items()},
            **{f"params.{name}": value for name, value in run.params.items()},
            **run.profile.metrics.values,
        }
        for run in runs
    ]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(_COLUMNS))
    frame["iteration"] = frame["iteration"].astype("Int64")
    frame.attrs["origins"] = {run.run_id: run.profile.metrics.origins for run in runs}
    return frame


def to_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        value = " ".join(value) if isinstance(value, list) else value
        return (
            f"'{value}"
            if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
            else value
        )

    return str(frame.astype(object).map(as_text).to_csv(index=False)).encode()

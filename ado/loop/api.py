"""The Python API. Each function does what the command of the same name does, and returns a DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from hydra.core.override_parser.types import Quote, QuotedString

from ado.config.request import LITERAL_KEYS, Request
from ado.loop import audit as audits
from ado.loop import compare as comparisons
from ado.loop import history as histories
from ado.loop import run as runs
from ado.model.record import comparison_json
from ado.report.frames import runs_frame

ConfigDirs = str | Path | Sequence[str | Path]

# A list is these keys' ordinary value, and not a sweep.
_LIST_KEYS = ("ncu.metrics", "ncu.flags", "plot.y", "audits")


def run(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a variant, or sweep every setting that is given as a list. Returns a row for each run.

    `ado.run(kernel="gemm", runner="cpu", variant=["naive", "fused"], size={"n": [256, 512]})`
    """
    request = Request([*overrides, *_overrides(settings)], _folders(config_dir), multirun=None)
    if request.options.audits:
        return audit(*overrides, config_dir=config_dir, **settings)
    return runs_frame(runs.run(request).runs)


def audit(*overrides: str, config_dir: ConfigDirs = (), **settings: Any) -> pd.DataFrame:
    """Run a new audit. Returns its iterations, then its yardsticks and skipped variants."""
    records = audits.audit(Request([*overrides, *_overrides(settings)], _folders(config_dir)))
    frame = runs_frame([run for record in records for run in record.iterations + record.others])
    frame.attrs["stop_reason"] = records[-1].stop_reason
    return frame


def compare(
    before: str | Path, after: str | Path, *, force: bool = False, rounds: int | None = None
) -> pd.DataFrame:
    """Compare two runs or report files. Returns one row: verdict, metric, speedup, interval and more."""
    *_, comparison = comparisons.compare(str(before), str(after), force, rounds)
    return pd.DataFrame([comparison_json(comparison)])


def history(audit: str | None = None) -> pd.DataFrame:
    """The store's audits, or the iterations of one."""
    if audit is None:
        return pd.DataFrame(histories.list_audits())
    record = histories.read_audit(audit)
    frame = runs_frame(record.iterations)
    frame.attrs["stop_reason"] = record.stop_reason
    return frame


def _folders(config_dir: ConfigDirs) -> Sequence[str | Path]:
    return [config_dir] if isinstance(config_dir, str | Path) else config_dir


def _overrides(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        key = prefix + name
        if isinstance(value, Mapping):
            yield from _overrides(value, f"{key}.")
        elif key in LITERAL_KEYS:
            yield from [f"{key}={value}"] if value is not None else []
        elif isinstance(value, list | tuple | range):
            items = ",".join(map(_value, value))
            yield f"{key}=[{items}]" if key in _LIST_KEYS else f"{key}={items}"
        else:
            yield f"{key}={_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, str | Path) and not str(value).isidentifier():
        return QuotedString(str(value), Quote.single).with_quotes()
    return "null" if value is None else str(value)

"""Read the config of `ado offload`, and the command line's changes to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ado.config.compose import Composer
from ado.config.source import anchor, read_yaml
from ado.config.validation import validate
from ado.model.settings import Settings
from ado.offload.spec import OffloadConfig
from ado.system.errors import InputError, unknown


def load_offload(path: Path | None, overrides: Sequence[str] = ()) -> tuple[OffloadConfig, list[str]]:
    """The config, and the overrides that are meant for the runs of a validation, such as `runner=`."""
    data = read_yaml(path) if path else {}
    if path:
        _anchor_paths(data, path.resolve().parent)
    for_runs = []
    for override in Composer().parse(overrides) if overrides else ():
        *parents, last = keys = override.key_or_group.split(".")
        if override.is_sweep_override():
            raise InputError(f"ado offload does not sweep, so '{override.input_line}' needs one value")
        if keys[0] in Settings.model_fields:
            for_runs.append(override.input_line or "")
            continue
        if keys[0] not in OffloadConfig.model_fields:
            raise InputError(unknown("key", keys[0], [*OffloadConfig.model_fields, *Settings.model_fields]))
        node = data
        for key in parents:
            node[key] = dict(node[key]) if isinstance(node.get(key), dict) else {}  # YAML aliases share nodes
            node = node[key]
        node[last] = override.value()
    return validate(OffloadConfig, data, str(path or "")), for_runs


def _anchor_paths(data: dict[str, Any], folder: Path) -> None:
    candidates = data.get("candidates")
    owners = [(data, "profile")]
    owners += [(one, "perf_stat") for one in candidates.values()] if isinstance(candidates, dict) else []
    for owner, key in owners:
        if isinstance(owner, dict) and isinstance(owner.get(key), str):
            owner[key] = anchor(owner[key], folder)

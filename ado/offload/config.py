"""The config of `ado offload`, with the command line's changes: what might go to a GPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ado.config.compose import Composer
from ado.config.source import anchor, read_yaml
from ado.model.base import Strict, validate
from ado.model.expr import Value
from ado.model.profile import Precision
from ado.model.settings import Settings
from ado.system.errors import InputError, unknown


class _Finite(Strict):
    model_config = ConfigDict(allow_inf_nan=False)


class CpuFigures(_Finite):
    """What is left out is measured on this machine."""

    gbps: PositiveFloat | None = None
    tflops: PositiveFloat | None = None


class GpuFigures(CpuFigures):
    """What is left out comes from `device`."""

    pcie_gbps: PositiveFloat | None = None
    launch_us: NonNegativeFloat | None = None  # from the call until the host sees an empty kernel done


class Validation(_Finite):
    cpu: str  # variants of the candidate's kernel
    gpu: str
    batches: list[PositiveInt] = Field([4**power for power in range(8)], min_length=2)


class Candidate(_Finite):
    """Amounts are for one item. A call handles a batch of them."""

    function: str | list[str] | None = None  # in the profile; by default, the candidate's own name
    share: float | None = Field(None, gt=0, le=1)  # of the run, in place of the profile's
    frequency: PositiveFloat = 1.0  # how often this path matters, against the other candidates
    days: PositiveFloat = 1.0

    flops: NonNegativeFloat | None = None
    bytes: PositiveFloat | None = None
    precision: Precision | None = None
    bound: Literal["memory", "compute"] | None = None
    perf_stat: Path | None = None
    perf_run: PositiveInt = 1

    # A kernel of ado's gives the FLOPs and bytes: `item` is its size that counts items.
    kernel: str | None = None
    item: str = "n"
    size: dict[str, Value] = {}
    validation: Validation | None = None

    cpu_us: PositiveFloat | None = None
    gpu_us: PositiveFloat | None = None
    speedup: PositiveFloat | None = None
    batch: PositiveFloat | None = None  # items in a call today
    launches: PositiveInt = 1  # of kernels and copies, in each call
    transfer_bytes: NonNegativeFloat = 0.0  # across PCIe for each item, both ways together
    call_bytes: NonNegativeFloat = 0.0  # and for each call, whatever the batch


class OffloadConfig(_Finite):
    profile: Path | None = None
    thread: str | None = None
    device: str | None = None
    cpu: CpuFigures = Field(default_factory=CpuFigures)
    gpu: GpuFigures = Field(default_factory=GpuFigures)
    margin: float = Field(2.0, ge=1)
    candidates: dict[str, Candidate] = {}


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

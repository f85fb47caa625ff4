"""The config of `ado offload`: the parts of a CPU program that might go to a GPU."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ado.model.base import Strict
from ado.model.expr import Value
from ado.model.profile import Precision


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

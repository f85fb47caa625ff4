"""A device's roofs, and the facts about a GPU that occupancy and the time model need."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ado.hardware.architectures import Architecture, architecture
from ado.model.base import Strict
from ado.model.profile import Precision, Roofs

Level = Literal["dram", "l3", "l2", "l1"]

TYPICAL_LAUNCH_US = 2.0


class Gpu(Strict):
    arch: str = Field(pattern=r"^sm_\d{2,3}$")
    sms: PositiveInt
    clock_mhz: PositiveFloat  # the boost clock
    pcie_gbps: PositiveFloat | None = None  # the link's peak, in one direction
    # Round figures, typical of recent GPUs and drivers.
    launch_us: NonNegativeFloat = TYPICAL_LAUNCH_US  # what an empty kernel takes on the device
    host_launch_us: NonNegativeFloat = 5.0  # what one launch or copy call takes on the host
    dram_latency_ns: PositiveFloat = 400.0
    l2_latency_cycles: PositiveFloat = 200.0

    @property
    def architecture(self) -> Architecture:
        return architecture(self.arch)


class Device(Strict):
    name: str
    title: str
    source: str  # where the figures come from
    origin: Literal["measured", "declared"] = "declared"
    tflops: dict[Precision, PositiveFloat]
    gbps: dict[Level, PositiveFloat]
    memory_bytes: int
    cache_bytes: int  # of the last level
    gpu: Gpu | None = None

    @property
    def roofs(self) -> Roofs:
        return Roofs.model_validate({"tflops": self.tflops, "gbps": self.gbps, "origin": self.origin})

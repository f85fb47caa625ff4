"""How jobs are run and measured: the part of the config that is not the kernel's."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ado.model.base import Strict
from ado.model.expr import Value

RunnerName = Literal["cpu", "cuda", "emulator"]
CacheMode = Literal["cold", "hot"]


class RunnerSettings(Strict):
    name: RunnerName
    threads: PositiveInt | None = None  # cpu: all that the process may use when unset
    gpu: NonNegativeInt = 0  # cuda: an index among the visible devices
    max_instructions: PositiveFloat = 2e9  # emulator: thread-instructions past which blocks are sampled


class Timing(Strict):
    samples: PositiveInt | None = None  # over all processes; when unset, until the noise is low
    budget_s: PositiveFloat = 3.0  # for those samples
    warmup_s: NonNegativeFloat = 0.1
    processes: PositiveInt = 3  # on a GPU, places in memory
    sustain_s: NonNegativeFloat = 0.0  # cuda: also run back to back for this long
    rounds: NonNegativeInt = 40  # the most times that a verdict measures both sides again


class NcuSettings(Strict):
    points: Literal["all", "best", "none"] = "all"
    size: dict[str, Value] = {}
    set: str | None = None
    metrics: list[str] = []
    flags: list[str] = []
    clock_control: Literal["base", "boost", "none"] = "none"
    path: str | None = None
    timeout_s: PositiveFloat = 600.0


class Settings(Strict):
    runner: RunnerSettings
    cache: CacheMode = "cold"
    seed: NonNegativeInt = 0
    timeout_s: PositiveFloat = 120.0  # for each step in a worker
    timing: Timing = Field(default_factory=Timing)
    ncu: NcuSettings = Field(default_factory=NcuSettings)

"""The keys of conf/config.yaml, and the point of a sweep that they describe."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from ado.hardware.device import Device
from ado.model.base import Strict
from ado.model.expr import Value
from ado.model.job import Job
from ado.model.settings import Settings


class PlotOptions(Strict):
    x: str | None = None
    y: list[str] = []


class Options(Strict):
    """What steers a command, as against what steers a measurement (`Settings`)."""

    variant: str | None = None
    size: dict[str, Value] = {}
    params: dict[str, Value] = {}
    audit: str | None = None
    note: str | None = None
    all: bool = False
    resume: bool = False
    force: bool = False
    audits: list[str] = []
    full_size: bool = False
    plot: PlotOptions = Field(default_factory=PlotOptions)
    command: list[Any] = []


@dataclass(frozen=True)
class Point:
    job: Job
    settings: Settings
    device: Device | None  # the user's choice, if any
    options: Options

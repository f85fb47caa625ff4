"""From a command's overrides to validated points, before anything runs."""

import hashlib
import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ado.config.compose import Composer, first_value, to_data
from ado.config.kernels import check_job, check_params, load_kernel
from ado.config.plugins import plugin_name
from ado.config.schema import Options, Point
from ado.config.validation import validate
from ado.hardware.device import Device
from ado.measure.registry import automatic_runner
from ado.model.job import Target
from ado.model.resolve import resolve
from ado.model.settings import Settings
from ado.model.spec import KernelSpec
from ado.system.errors import InputError, unknown

log = logging.getLogger(__name__)

LITERAL_KEYS = ("audit", "note")


class Request:
    """What one `ado run` or `ado audit` was asked to do."""

    def __init__(
        self, overrides: Sequence[str], config_dirs: Sequence[str | Path] = (), multirun: bool | None = False
    ) -> None:
        """With `multirun` None, it is a sweep if any override is one."""
        self.config_dirs = [Path(folder).expanduser().resolve() for folder in config_dirs]
        self.literals: dict[str, str] = {}
        self.overrides: list[str] = []
        for override in overrides:
            key, equals, value = override.partition("=")
            if equals and key.lstrip("+") in LITERAL_KEYS:
                self.literals[key.lstrip("+")] = value
            else:
                self.overrides.append(override)
        if not self.literals.get("audit", "-").strip():
            raise InputError("audit= needs a name")
        self.composer = Composer(self.config_dirs)
        self.master = self.composer.master(self.overrides)
        swept = [o.input_line for o in self.composer.parse(self.overrides) if o.is_sweep_override()]
        multirun = bool(swept) if multirun is None else multirun
        self.launcher, self.sweeper = (plugin_name(self.master, kind) for kind in ("launcher", "sweeper"))
        self.multirun = multirun or self.master.hydra.mode == RunMode.MULTIRUN or self.uses_plugins
        if swept and not self.multirun:
            raise InputError(f"'{swept[0]}' is a sweep, which needs `ado run -m`")
        self.options = self._options(self._resolved())
        self._kernels: dict[str, KernelSpec] = {}
        self._notices: set[str] = set()

    @property
    def uses_plugins(self) -> bool:
        """Whether a launcher or sweeper other than Hydra's basic ones was chosen."""
        return self.launcher != "basic" or self.sweeper != "basic"

    @property
    def sweep_overrides(self) -> list[str]:
        """The study's swept keys, then the command line's, which win."""
        params = self.master.hydra.sweeper.get("params") if self.multirun else None
        return [f"{key}={value}" for key, value in (params or {}).items()] + self.overrides

    def command(self, name: str) -> str:
        """The command line that repeats this request."""
        flags = [word for folder in self.config_dirs for word in ("--config-dir", os.path.relpath(folder))]
        literals = [f"{key}={value}" for key, value in self.literals.items()]
        return shlex.join(["ado", name, *["-m"] * self.multirun, *flags, *self.overrides, *literals])

    def as_yaml(self) -> str:
        return OmegaConf.to_yaml(self._resolved())

    def sets(self, key: str) -> bool:
        return any(override.key_or_group == key for override in self.composer.parse(self.sweep_overrides))

    def points(self, defaults: Sequence[str] = (), forced: Sequence[str] = ()) -> list[Point]:
        """Every point of the sweep. The user's overrides win over `defaults`, and lose to `forced`."""
        return [point for _, point in self.addressed([*defaults, *self.sweep_overrides, *forced])]

    def addressed(self, overrides: Sequence[str]) -> list[tuple[list[str], Point]]:
        """The distinct points of these overrides, each with the overrides that give it alone."""
        found = [
            (combination, point)
            for combination in self.composer.expand(overrides)
            for point in self.plan(self.composer.point(combination))
        ]
        distinct: dict[str, tuple[list[str], Point]] = {}
        for combination, point in found:
            variant = QuotedString(point.job.variant, Quote.single).with_quotes()
            distinct.setdefault(identity(point), ([*combination, f"variant={variant}"], point))
        if repeats := len(found) - len(distinct):
            self._notice(f"{repeats} of {len(found)} points repeat an earlier one, and are left out")
        return list(distinct.values())

    def plan(self, config: dict[str, Any]) -> list[Point]:
        """The point that one composed config describes, or with `variant=all` one for each variant."""
        options, settings, spec = self._options(config), _settings(config), self._kernel(config)
        device = validate(Device, config["device"], "device") if config.get("device") else None
        target: Target = "cpu" if settings.runner.name == "cpu" else "cuda"
        check_params(spec, options.params)
        size = {**spec.size_on.get("cuda" if options.full_size else settings.runner.name, {}), **options.size}
        variants = [options.variant or next(iter(spec.variants))]
        if options.variant == "all" and "all" not in spec.variants:
            variants = list(spec.variants)
        jobs = [resolve(spec, variant, target, size, options.params) for variant in variants]
        for job in jobs:
            check_job(job)
        for name in options.params:
            if not any(name in job.params for job in jobs):
                self._notice(f"params.{name} is ignored for {', '.join(variants)}, where it is not declared")
        if device and target == "cpu":
            self._notice(f"device={device.name} is ignored by the cpu runner, which measures this machine")
        return [Point(job, settings, device if target == "cuda" else None, options) for job in jobs]

    def _resolved(self) -> dict[str, Any]:
        try:
            return to_data(self.master)
        except OmegaConfBaseException:
            # A value may refer to a swept key, which only a point has. A real fault shows there too.
            return self.composer.point([first_value(o) for o in self.composer.parse(self.sweep_overrides)])

    def _options(self, config: dict[str, Any]) -> Options:
        known = [*Options.model_fields, *Settings.model_fields, "kernel", "device"]
        if extra := config.keys() - set(known):
            raise InputError(unknown("key", min(extra), known))
        chosen = {key: config[key] for key in Options.model_fields if key in config}
        return validate(Options, chosen | self.literals)

    def _kernel(self, config: dict[str, Any]) -> KernelSpec:
        if not config.get("kernel"):
            choices = ", ".join(self.composer.loader.get_group_options("kernel"))
            raise InputError(f"choose a kernel with kernel=NAME (choices: {choices}), or add --config-dir")
        key = repr(config["kernel"])
        if key not in self._kernels:
            self._kernels[key] = load_kernel(config["kernel"])
        return self._kernels[key]

    def _notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            log.warning(text)


def identity(point: Point) -> str:
    """Equal for points that do the same, as when a variant does not declare a param that is swept."""
    return hashlib.sha256(repr((point.job, point.settings, point.device)).encode()).hexdigest()


def _settings(config: dict[str, Any]) -> Settings:
    chosen = {key: config[key] for key in Settings.model_fields if key in config}
    if isinstance(runner := chosen.get("runner"), dict) and runner.get("name") == "auto":
        chosen["runner"] = {**runner, "name": automatic_runner()}
    return validate(Settings, chosen)

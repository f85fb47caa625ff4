"""Hydra's composition and sweep grammar, with ado's search path and one-line errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ado.config.plugins import require_extra_for
from ado.config.source import AnchoredSource, misplaced, search_dirs
from ado.system.errors import InputError, unknown

# These never change which files are composed, so a sweep over them composes once.
_PLAIN_KEY = re.compile(r"variant|seed|cache|(size|params)\.\w+")


class Composer:
    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        SourcesRegistry.instance().register(AnchoredSource)
        setup_globals()
        version.setbase("1.3")
        search_path = create_config_search_path(None)
        self._folders = search_dirs(config_dirs)
        for folder in reversed(self._folders):
            search_path.prepend("ado", f"ado://{folder}")
        self.loader = ConfigLoaderImpl(search_path)
        self._parser = OverridesParser.create(self.loader)
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def master(self, overrides: Sequence[str]) -> DictConfig:
        """The config with its `hydra` node, and with the swept keys left alone."""
        return self._compose([o.input_line or "" for o in self.parse(overrides) if not o.is_sweep_override()])

    def point(self, overrides: Sequence[str]) -> dict[str, Any]:
        """One job's config, with interpolations resolved."""
        parsed = self.parse(overrides)
        plain = [o for o in parsed if _PLAIN_KEY.fullmatch(o.key_or_group) and not o.is_delete()]
        rest = [o.input_line or "" for o in parsed if o not in plain]
        # The cached config is changed in place, so points share it only if they set the same keys.
        key = (*rest, *sorted(o.key_or_group for o in plain))
        if key not in self._composed:
            self._composed[key] = self._compose(rest)
        config = self._composed[key]
        with self._one_line(rest):
            for override in plain:
                OmegaConf.update(config, override.key_or_group, override.value())
            return to_data(config)

    def group(self, group: str, name: str) -> dict[str, Any]:
        return dict(self.point([f"{group}={name}"])[group])

    def expand(self, overrides: Sequence[str]) -> list[list[str]]:
        """The cross product of the swept overrides, in Hydra's order."""
        with self._one_line(overrides):
            return BasicSweeper.split_arguments(self.parse(overrides), None)[0]

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        parsed = []
        for override in overrides:
            try:
                parsed += self._parser.parse_overrides([override])
            except OverrideParseException as error:
                hint = str(error).splitlines()[0] if "=" in override else "write key=value"
                raise InputError(f"cannot read the override '{override}': {hint}") from None
        return parsed

    def _compose(self, overrides: Sequence[str]) -> DictConfig:
        with self._one_line(overrides):
            return self.loader.load_configuration("config", list(overrides), RunMode.RUN)

    @contextmanager
    def _one_line(self, overrides: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            require_extra_for(error.missing_cfg_file or "")
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            choices = self.loader.get_group_options(group)
            hint = misplaced(group, name, self._folders)
            raise InputError(hint or unknown(group or "config", name, choices)) from None
        except (HydraException, OmegaConfBaseException) as error:
            if misspelt := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
                raise InputError(self._unknown_key(misspelt[1], overrides)) from None
            lines = [str(part).strip().splitlines()[:1] for part in (error, error.__cause__) if part]
            where = f" (at {error.full_key})" if isinstance(error, OmegaConfBaseException) else ""
            raise InputError(": ".join(line[0] for line in lines if line) + where) from None

    def _unknown_key(self, key: str, overrides: Sequence[str]) -> str:
        groups = ["kernel", "runner", "device", "experiment"]
        node: Any = self._compose([o for o in overrides if o.partition("=")[0] in groups])
        *parents, _ = parts = key.split(".")
        for depth, part in enumerate(parts):
            keys = [str(name) for name in node] if isinstance(node, DictConfig) else []
            if part not in keys or depth == len(parents):
                prefix = "".join(f"{parent}." for parent in parts[:depth])
                choices = [prefix + name for name in keys] if depth else [*keys, *groups]
                if not depth:
                    # A bare `n=5` or `samples=5` most likely lacks its prefix.
                    nested = [key for key in _nested_keys(node) if key.rpartition(".")[2] == part]
                    choices = nested[:1] or choices
                return unknown("key", prefix + part, choices)
            node = node[part]
        return f"unknown key '{key}'"


def to_data(config: DictConfig) -> dict[str, Any]:
    nodes = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    data: Any = OmegaConf.to_container(nodes, resolve=True, throw_on_missing=True)
    return dict(data)


def first_value(override: Override) -> str:
    """The override as it is, or for a sweep, the one that gives its first point."""
    if not override.is_sweep_override():
        return override.input_line or ""
    sweep = override.value()
    value = sweep.start if isinstance(sweep, IntervalSweep) else next(override.sweep_string_iterator(), None)
    if value is None:
        raise InputError(f"'{override.input_line}' holds no value")
    return f"{override.get_key_element()}={value}"


def _nested_keys(config: DictConfig) -> Iterator[str]:
    for group in ("timing", "runner", "kernel.size"):
        yield from (f"{group.removeprefix('kernel.')}.{key}" for key in OmegaConf.select(config, group) or ())
    for variant in (OmegaConf.select(config, "kernel.variants") or {}).values():
        yield from (f"params.{key}" for key in variant.get("params") or ())

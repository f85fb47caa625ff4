"""The Hydra launchers and sweepers that ado drives, and the extras that install them."""

from omegaconf import DictConfig

from ado.system.errors import InputError

_BY_CLASS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "SlurmLauncher": "slurm",
    "BasicSweeper": "basic",
    "OptunaSweeper": "optuna",
}
_EXTRAS = {"joblib": "joblib", "submitit_slurm": "slurm", "optuna": "optuna"}


def plugin_name(config: DictConfig, kind: str) -> str:
    """`kind` is launcher or sweeper."""
    target = str((config.hydra.get(kind) or {}).get("_target_"))
    if (name := _BY_CLASS.get(target.rpartition(".")[2])) is None:
        choices = "local or slurm" if kind == "launcher" else "tune"
        raise InputError(f"ado cannot drive the {kind} {target}; for hydra/{kind}, choose {choices}")
    return name


def require_extra_for(missing_config: str) -> None:
    """A plugin brings its own config, so that is what Hydra misses when the plugin is absent."""
    group, _, name = missing_config.rpartition("/")
    if group in ("hydra/launcher", "hydra/sweeper") and name in _EXTRAS:
        extra = _EXTRAS[name]
        raise InputError(f"this needs ado's `{extra}` extra: in ado's folder, run pip install '.[{extra}]'")

"""Lay a stored run's sources out in a folder again, and rebuild the point that they belong to."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import yaml

from ado.config.kernels import check_job
from ado.config.schema import Point
from ado.report.diff import CONFIG, SOURCES
from ado.results import snapshot
from ado.system.errors import InputError
from ado.tracking.files import digest, inside


def restore_point(files: Mapping[str, bytes], root: Path, inputs: Sequence[Path], gpu: int | None) -> Point:
    """`files` are the run's artifacts. `inputs` are folders to search for what was too large to store."""
    try:
        config = yaml.safe_load(files[CONFIG])
        for name, expected in config["files"].items():
            target = inside(root, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if SOURCES + name in files:
                target.write_bytes(files[SOURCES + name])
            else:
                target.symlink_to(_find_input(name, expected, inputs))
        if gpu is not None:
            config["runner"]["gpu"] = gpu
        point = snapshot.restore(config, root)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        raise InputError(f"its {CONFIG} is not one that ado wrote") from None
    except OSError as error:
        raise InputError(f"cannot restore {error.filename}: {error.strerror}") from None
    check_job(point.job)
    return point


def _find_input(name: str, expected: str, folders: Sequence[Path]) -> Path:
    places = (folder / part for folder in (*folders, Path()) for part in (name, PurePosixPath(name).name))
    for place in places:
        if place.is_file() and digest(place) == expected:
            return place.resolve()
    raise InputError(
        f"{name} was too large to store; give its folder with --inputs (its SHA-256 starts {expected[:12]})"
    )

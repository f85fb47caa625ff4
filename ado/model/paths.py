"""Find the file paths in a kernel's config, whichever of its short forms it uses."""

from collections.abc import Callable
from typing import Any

Rewrite = Callable[[str], str]


def map_paths(kernel: Any, rewrite: Rewrite) -> None:
    """Rewrite each path of a raw kernel config in place. Malformed parts are left for validation."""
    _function(kernel, "reference", rewrite)
    _args(kernel, rewrite)
    for variant in _values(_get(kernel, "variants")):
        _args(variant, rewrite)
        for target in ("cpu", "cuda"):
            code = _get(variant, target)
            if isinstance(code, str):
                _function(variant, target, rewrite)
            _function(code, "function", rewrite)
            _args(code, rewrite)
            for launch in _values(code if isinstance(code, list) else _get(code, "launches")):
                _path(launch, "source", rewrite)
            if isinstance(folders := _get(code, "include_dirs"), list):
                folders[:] = [rewrite(folder) if isinstance(folder, str) else folder for folder in folders]


def _args(owner: Any, rewrite: Rewrite) -> None:
    for arg in _values(_get(owner, "args")):
        _function(arg, "convert", rewrite)
        _function(arg, "restore", rewrite)
        _function(_get(arg, "init"), "function", rewrite)
        _path(_get(arg, "init"), "file", rewrite)


def _function(owner: Any, key: str, rewrite: Rewrite) -> None:
    value = _get(owner, key)
    if isinstance(value, str) and ":" in value:
        path, _, name = value.rpartition(":")
        owner[key] = f"{rewrite(path)}:{name}"
    _path(value, "path", rewrite)


def _path(owner: Any, key: str, rewrite: Rewrite) -> None:
    if isinstance(value := _get(owner, key), str):
        owner[key] = rewrite(value)


def _get(owner: Any, key: str) -> Any:
    return owner.get(key) if isinstance(owner, dict) else None


def _values(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return list(container.values())
    return container if isinstance(container, list) else []

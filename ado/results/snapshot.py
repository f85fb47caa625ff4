"""A point frozen with its sources, so that it can be told apart from others and run again."""

import copy
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ado.config.schema import Options, Point
from ado.config.source import anchor
from ado.config.validation import validate
from ado.hardware.device import Device
from ado.measure.sources import all_files, reference_job
from ado.model.job import Job
from ado.model.paths import map_paths
from ado.model.resolve import resolve
from ado.model.settings import Settings
from ado.model.spec import KernelSpec
from ado.report.diff import CONFIG, SOURCES
from ado.system.cache import cache_dir, write_atomically
from ado.tracking.files import digest, inside

# A larger input file is hashed, but not copied into every run.
LARGEST_STORED = 64_000_000

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@dataclass
class Snapshot:
    config: dict[str, Any]  # resolved, with paths relative to `root` and each file's hash under `files`
    root: Path
    sources: dict[str, bytes]

    @property
    def content_key(self) -> str:
        """Changes with whatever could change the result, and not with prose or with where the files lie."""
        content = copy.deepcopy(self.config)
        content["kernel"].pop("description", None)
        for variant in content["kernel"]["variants"].values():
            for owner in (variant, variant.get("cuda") or {}, variant.get("cpu") or {}):
                owner.pop("hypothesis", None)
                owner.pop("addresses", None)
        # Only the emulator computes with a device's figures; the others just draw them.
        if content["runner"]["name"] != "emulator":
            content["device"] = content["device"]["name"]
        del content["timeout_s"], content["timing"]["rounds"], content["runner"]["gpu"]
        return digest(json.dumps(content, sort_keys=True).encode())

    def artifacts(self) -> dict[str, bytes | Path]:
        text = yaml.dump(
            self.config, Dumper=_DUMPER, sort_keys=False, default_flow_style=None, allow_unicode=True
        )
        return {CONFIG: text.encode(), **{SOURCES + path: content for path, content in self.sources.items()}}

    def remember(self) -> None:
        """Keep a copy in the user's cache. Only code that ran here is ever run again unasked."""
        with suppress(OSError):
            folder = _copy_folder(self.config)
            for path, content in self.sources.items():
                if not (target := inside(folder, path)).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(target, content)
            entry = {"config": self.config, "root": str(self.root)}
            write_atomically(cache_dir("jobs") / f"{self.content_key}.json", json.dumps(entry).encode())


def take(point: Point, device: Device) -> Snapshot:
    job = point.job
    files = [] if job.skip_reason else all_files(job)
    root = Path(os.path.commonpath([*(file.parent for file in files), *job.include_dirs] or [Path.cwd()]))
    relative = {file.relative_to(root).as_posix(): file for file in files}
    sources = {
        name: file.read_bytes() for name, file in relative.items() if file.stat().st_size <= LARGEST_STORED
    }
    kernel = _own_part(job)
    map_paths(kernel, lambda path: os.path.relpath(path, root) if files else Path(path).name)
    config = {
        "kernel": kernel,
        "variant": job.variant,
        "size": job.size,
        "params": job.params,
        **point.settings.model_dump(mode="json"),
        "device": device.model_dump(mode="json", exclude_none=True),
        "files": {name: digest(sources.get(name, file)) for name, file in relative.items()},
    }
    return Snapshot(config, root, sources)


def restore(config: dict[str, Any], root: Path) -> Point:
    """The point that a stored config describes, with its sources under `root`."""
    kernel = copy.deepcopy(config["kernel"])
    map_paths(kernel, lambda path: anchor(path, root))
    settings = validate(Settings, {key: config[key] for key in Settings.model_fields if key in config})
    on_cpu = settings.runner.name == "cpu"
    spec = validate(KernelSpec, kernel, "the stored kernel")
    job = resolve(spec, config["variant"], "cpu" if on_cpu else "cuda", config["size"], config["params"])
    # The other runners ask the hardware.
    device = validate(Device, config["device"]) if settings.runner.name == "emulator" else None
    return Point(job, settings, device, Options())


def recall(content_key: str | None) -> Point | None:
    """A point that this user ran on this machine: in place if its files are unchanged, else from the copy."""
    if not (content_key or "").isalnum():
        return None
    try:
        entry = json.loads((cache_dir("jobs") / f"{content_key}.json").read_bytes())
    except (OSError, ValueError):
        return None
    config = entry["config"]
    roots = (Path(entry["root"]), _copy_folder(config))
    return next((restore(config, root) for root in roots if is_intact(config, root)), None)


def is_intact(config: dict[str, Any], root: Path) -> bool:
    return all(
        (root / name).is_file() and digest(root / name) == kept for name, kept in config["files"].items()
    )


def _copy_folder(config: dict[str, Any]) -> Path:
    return cache_dir("sources") / digest(json.dumps(config["files"], sort_keys=True).encode())[:24]


def _own_part(job: Job) -> dict[str, Any]:
    """The kernel's config without what this job does not use, so that edits elsewhere leave its key alone."""
    needed = {job.variant} | (set() if job.spec.reference else {reference_job(job).variant})
    unused = {"after", "cuda" if job.target == "cpu" else "cpu"}
    exclude: dict[str, Any] = {name: unused if name in needed else True for name in job.spec.variants}
    return job.spec.model_dump(
        mode="json", exclude_unset=True, exclude={"variants": exclude, "size_on": True}
    )

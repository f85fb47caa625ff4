"""Turn a point into a diagnosed record."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ado.analysis.diagnose import diagnose
from ado.analysis.roofline import add_roofline
from ado.config.devices import load_catalog
from ado.config.schema import Point
from ado.hardware.device import Device
from ado.measure.base import Measurement, Runner
from ado.measure.registry import make_runner
from ado.measure.sources import code_files
from ado.model.profile import Profile
from ado.model.record import RunRecord
from ado.model.vocabulary import metric
from ado.report.annotated import annotated_source
from ado.results import environment, snapshot
from ado.system.errors import InputError, Skipped, VariantError
from ado.system.text import read_text

log = logging.getLogger(__name__)


@dataclass
class Result:
    point: Point
    record: RunRecord
    snapshot: snapshot.Snapshot
    files: dict[str, bytes | Path] = field(default_factory=dict)
    refusal: InputError | None = None  # where the run failed because its config is at fault


class Bench:
    """The runners of one command. Each is set up once, however many points use it."""

    def __init__(self, config_dirs: Sequence[Path] = ()) -> None:
        self.config_dirs = config_dirs
        self._runners: dict[str, Runner] = {}

    @cached_property
    def catalog(self) -> list[Device]:
        return load_catalog(self.config_dirs)

    def runner(self, point: Point) -> Runner:
        key = repr((point.settings, point.device))
        if key not in self._runners:
            catalog = self.catalog if point.job.target == "cuda" else []
            self._runners[key] = make_runner(point.settings, point.device, catalog)
        return self._runners[key]

    def admit(self, points: Iterable[Point]) -> None:
        for point in points:
            runner = self.runner(point)
            if point.job.skip_reason is None:
                runner.admit(point.job)

    def prepare(self, point: Point) -> Result:
        """All that is known before the point runs."""
        job, runner = point.job, self.runner(point)
        frozen = snapshot.take(point, runner.device)
        variant = job.spec.variants[job.variant]
        record = RunRecord(
            kernel=job.kernel,
            variant=job.variant,
            runner=point.settings.runner.name,
            device=runner.device.name,
            size=job.size,
            params=job.params,
            dtypes={name: buffer.dtype for name, buffer in job.buffers.items() if buffer.role != "scratch"},
            cache=point.settings.cache,
            seed=point.settings.seed,
            yardstick=variant.yardstick,
            hypothesis=point.options.note or job.hypothesis,
            addresses=list(variant.addresses),
            content_key=frozen.content_key,
            environment=environment.capture(frozen.root, runner.versions()),
        )
        return Result(point, record, frozen)

    def measure(self, result: Result, inspect: bool) -> None:
        """Fill in the result. A variant's failure becomes its status."""
        record, job = result.record, result.point.job
        result.files |= result.snapshot.artifacts()
        try:
            if job.skip_reason:
                raise Skipped(job.skip_reason)
            measurement = self.runner(result.point).measure(job)
            if not snapshot.is_intact(result.snapshot.config, result.snapshot.root):
                raise VariantError(
                    "a source was edited during the run, so it is unknown which code was measured"
                )
        except (VariantError, InputError) as error:
            record.status = getattr(error, "status", "failed")
            record.error = str(error)
            result.refusal = error if isinstance(error, InputError) else None
            if details := getattr(error, "__notes__", None):
                result.files["error.txt"] = "\n".join([str(error), *details]).encode(errors="replace")
            return
        result.snapshot.remember()
        self._complete(result, measurement)
        if inspect:
            self.inspect(result)

    def inspect(self, result: Result) -> None:
        """Add the profiler's view to a result that is ok."""
        runner = self.runner(result.point)
        if type(runner).inspect is not Runner.inspect:
            self._complete(result, runner.inspect(result.point.job, Measurement(result.record.profile)))

    def _complete(self, result: Result, measurement: Measurement) -> None:
        device = self.runner(result.point).device
        profile = result.record.profile = measurement.profile
        result.files |= measurement.files
        _declare(profile, result.point, device)
        add_roofline(profile)
        profile.warnings = list(dict.fromkeys(profile.warnings))
        diagnosis = result.record.diagnosis = diagnose(profile, device)
        if any(launch.lines for launch in profile.launches):
            sources = {str(path): read_text(path) for path in code_files(result.point.job)}
            if page := annotated_source(profile, diagnosis, sources):
                result.files["annotated_source.html"] = page


def _declare(profile: Profile, point: Point, device: Device) -> None:
    job = point.job
    profile.roofs = profile.roofs or device.roofs
    profile.precision, profile.cache = job.precision, point.settings.cache
    declared = {"work.flops": job.flops, "work.bytes": job.bytes, "work.footprint_bytes": job.footprint}
    for name, value in (declared | {"launch.count": len(job.launches) or None}).items():
        if profile.metrics.find(metric(name)) is None:
            profile.metrics.put(metric(name), value, "declared")
    if profile.cache == "hot" and job.footprint <= device.cache_bytes:
        # The data may sit in an inner cache too, so the ceiling is the innermost one that could hold it.
        levels = profile.details.get("cache_bytes") or {"l2": device.cache_bytes}
        fitting = [level for level, size in levels.items() if job.footprint <= size and level in device.gbps]
        if fitting:
            profile.details["resident_in"] = min(fitting)

"""Hold the emulator against a real GPU: its counters beside ncu's, its modelled time beside the measured one.

    python experiments/gpu_check.py [KERNEL ...] [-- OVERRIDE ...]

With no kernel named, it takes every built-in one, at the size that it has for a GPU.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from rich.table import Table

import ado
from ado.config.devices import load_catalog
from ado.config.request import Request
from ado.measure.cuda.runner import CudaRunner
from ado.measure.emulated.runner import EmulatorRunner
from ado.model.job import Job
from ado.model.metrics import Metrics
from ado.model.vocabulary import Metric
from ado.report.terminal import console
from ado.system.errors import AdoError, Skipped
from ado.system.units import format_metric

COUNTERS: tuple[Metric, ...] = (
    "global.load.requests",
    "global.load.sectors",
    "global.store.sectors",
    "shared.wavefronts",
    "dram.bytes",
)


def compare(job: Job, gpu: CudaRunner) -> Iterator[tuple[str, float | None, float | None]]:
    """Each metric, with the GPU's value and the emulator's."""
    gpu.admit(job)
    profile = gpu.inspect(job, gpu.measure(job)).profile
    for text in (*profile.disturbances, *profile.warnings):
        logging.warning("%s: %s", job.variant, text)
    real, emulated = profile.metrics, Metrics()
    if "model.time_us" in real.values:  # ncu could not run, so the runner has asked the emulator already
        emulated = real
    elif job.launches:
        try:
            emulated = EmulatorRunner(gpu.settings, gpu.device, ()).count(job).profile.metrics
        except Skipped as reason:
            logging.warning("%s: %s", job.variant, reason)
    yield "time.p50_us", real.get("time.p50_us"), emulated.get("model.time_us")
    for name in COUNTERS:
        reading = emulated.find(name)
        measured = real.get(name) if real.origins.get(name) == "measured" else None
        if measured or (reading and reading.value):
            yield name, measured, reading.value if reading else None


def check_kernel(kernel: str, overrides: Sequence[str], ratios: list[float]) -> bool:
    """Whether every variant that applies was right."""
    points = Request([f"kernel={kernel}", "runner=cuda", "variant=all", *overrides]).points()
    gpu = CudaRunner(points[0].settings, points[0].device, load_catalog())
    table = Table("variant", "metric", title=f"{kernel} on the {gpu.gpu.device.title}")
    for heading in ("measured", "emulator", "emulator ÷ measured"):
        table.add_column(heading, justify="right")
    passed = True
    for job in (point.job for point in points if not point.job.skip_reason):
        logging.info("%s %s", kernel, job.variant)
        try:
            rows = list(compare(job, gpu))
        except AdoError as error:
            passed &= isinstance(error, Skipped)
            table.add_row(job.variant, str(error), end_section=True)
            continue
        for index, (name, measured, emulated) in enumerate(rows):
            ratio = emulated / measured if measured and emulated else None
            shown = ["" if value is None else format_metric(name, value) for value in (measured, emulated)]
            table.add_row("" if index else job.variant, name, *shown, f"{ratio:.3f}" if ratio else "")
            ratios += [ratio] if ratio and name == "time.p50_us" else []
        table.add_section()
    console.print(table)
    return passed


def main(words: list[str]) -> int:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    cut = words.index("--") if "--" in words else len(words)
    builtin = sorted(path.stem for path in Path(ado.__file__).parent.glob("conf/kernel/*.yaml"))
    ratios: list[float] = []
    try:
        passed = [check_kernel(kernel, words[cut + 1 :], ratios) for kernel in words[:cut] or builtin]
    except AdoError as error:
        print(error, file=sys.stderr)
        return 2
    console.print("The emulator's time and DRAM bytes are modelled; its other figures are counted.")
    if ratios:
        close = sum(0.5 <= ratio <= 2 for ratio in ratios)
        console.print(
            f"Modelled time is within 2× of the measured for {close} of {len(ratios)} variants; "
            f"the geometric mean of the ratios is {geometric_mean(ratios):.2f}."
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

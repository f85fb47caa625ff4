"""Hold the emulator's counters and modelled times against the six reports that ship with Nsight Compute.

    python experiments/emulator_accuracy.py NSIGHT_COMPUTE_FOLDER

Each kernel is run from its unedited source, on an RTX A4500 at the clocks of its own report.
"""

import argparse
import runpy
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ado.analysis.diagnose import diagnose
from ado.config.devices import load_device
from ado.hardware.device import Device
from ado.importing.files import read_records
from ado.measure.emulated.runner import EmulatorRunner
from ado.model.job import Job
from ado.model.profile import Diagnosis, Profile
from ado.model.record import RunRecord
from ado.model.resolve import resolve
from ado.model.settings import RunnerSettings, Settings
from ado.model.spec import KernelSpec
from ado.model.vocabulary import metric

PAIRS = {
    "instructionMix": ("sobelDouble", "sobelFloat"),
    "sharedBankConflicts": ("transposeCoalesced", "transposeNoBankConflicts"),
    "uncoalescedGlobalAccesses": ("addConstDouble3", "addConstDouble"),
}
COUNTERS = (
    "global.load.requests", "global.load.sectors", "global.store.requests", "global.store.sectors",
    "shared.wavefronts",
)  # fmt: skip
SGEMM_US, SGEMM_MHZ = 3138, 2235
HERE = Path(__file__).resolve()


@dataclass
class Case:
    report: RunRecord
    emulated: Profile
    diagnosis: Diagnosis

    @property
    def measured_us(self) -> float:
        return self.report.profile.metrics.values["profile.time_us"]

    @property
    def modelled_us(self) -> float:
        return self.emulated.metrics.values["model.time_us"]

    def error(self, *names: str) -> float:
        """The largest relative difference among these metrics."""
        pairs = [
            (self.emulated.metrics.find(name), self.report.profile.metrics.get(name) or 0)
            for name in map(metric, names)
        ]
        return max(abs((ours.value if ours else 0) - theirs) / max(1, theirs) for ours, theirs in pairs)


def run_case(nsight: Path, folder: str, name: str, max_instructions: float) -> Case:
    samples = nsight / "extras" / "samples" / folder
    (report,) = read_records(samples / f"{name}.ncu-rep")
    assert report.profile.roofs
    device = at_clock(
        "rtx_a4500", report.profile.metrics.values["gpu.clock_mhz"], report.profile.roofs.gbps["dram"]
    )
    settings = Settings(runner=RunnerSettings(name="emulator", max_instructions=max_instructions))
    profile = EmulatorRunner(settings, device, ()).measure(job_for(samples / f"{folder}.cu", name)).profile
    profile.cache = "cold"
    return Case(report, profile, diagnose(profile, device))


def at_clock(name: str, clock_mhz: float, dram_gbps: float | None = None) -> Device:
    device = load_device(name)
    assert device.gpu
    slower = clock_mhz / device.gpu.clock_mhz
    return device.model_copy(
        update={
            "gpu": device.gpu.model_copy(update={"clock_mhz": clock_mhz}),
            "tflops": {name: peak * slower for name, peak in device.tflops.items()},
            "gbps": {name: peak * slower for name, peak in device.gbps.items()}
            | {"dram": dram_gbps or device.gbps["dram"]},
        }
    )


def tiled_sgemm_us() -> float:
    """The speed benchmark's kernel, which is of the kind that a public RTX 4090 report describes."""
    matrix = {"dtype": "float32", "shape": ["n", "n"]}
    args = {"a": matrix, "b": matrix, "c": matrix | {"output": True}, "n": {"dtype": "int32", "value": "n"}}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "sgemm.cu")
        source.write_text(runpy.run_path(str(HERE.with_name("emulator_speed.py")))["SOURCE"])
        launch = {"source": source, "entry": "sgemm", "grid": [64, 64], "block": [32, 32], "args": list(args)}
        spec = {"name": "sgemm", "size": {"n": 2048}, "args": args, "variants": {"tiled": {"cuda": [launch]}}}
        job = resolve(KernelSpec.model_validate(spec), "tiled", "cuda")
        runner = EmulatorRunner(
            Settings(runner=RunnerSettings(name="emulator")), at_clock("rtx4090", SGEMM_MHZ), ()
        )
        return runner.count(job).profile.metrics.values["model.time_us"]


def job_for(source: Path, name: str) -> Job:
    spec: dict[str, Any]
    args: dict[str, dict[str, Any]]
    count = {"dtype": "int32", "value": "n"}
    if name.startswith("sobel"):
        pixels = {"dtype": "uint8", "shape": ["n", "n", 4]}
        args = {"x": pixels | {"init": {"function": f"{HERE}:ramp"}}, "y": pixels | {"init": "zeros"}}
        spec = {"size": {"n": 1024}, "reference": f"{HERE}:edges"}
        entry = f"Sobel<{name.removeprefix('sobel').lower()}>"
        launch = {"entry": entry, "grid": ["n / 16"] * 2, "block": [16, 16], "args": ["y", "x", "n", "n"]}
    elif name.startswith("transpose"):
        args = {key: {"dtype": "float32", "shape": ["n", "n"]} for key in "xy"}
        spec = {"size": {"n": 8192}, "reference": f"{HERE}:transposed", "constraints": ["n % 32 == 0"]}
        launch = {"entry": name, "grid": ["n / 32"] * 2, "block": [32, 8], "args": ["y", "x", "n", "n"]}
    else:
        width = 3 if name.endswith("3") else 1
        args = {key: {"dtype": "float64", "shape": ["n", width]} for key in "xy"}
        args["k"] = {"dtype": "float64", "value": 10.0}
        spec = {"size": {"n": 3 * 2**20 // width}, "reference": f"{HERE}:shifted"}
        launch = {"entry": name, "grid": ["cdiv(n, 256)"], "block": [256], "args": ["n", "x", "k", "y"]}
    spec["args"] = {**args, "y": args["y"] | {"output": True}, "n": count}
    spec |= {"name": source.stem, "variants": {name: {"cuda": [launch | {"source": source}]}}}
    return resolve(KernelSpec.model_validate(spec), name, "cuda")


def ramp(n: int) -> np.ndarray:
    """The image that the sample's host code makes."""
    grey = (np.arange(n * n) % 256).reshape(n, n)
    return np.stack([grey, grey, grey, np.full_like(grey, 255)], axis=-1)


def edges(x: np.ndarray) -> np.ndarray:
    grey = np.pad(x[..., 0].astype(np.int32), 1)
    across = grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]
    down = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    steep = np.maximum(across[:-2] - across[2:], down[:, :-2] - down[:, 2:]) > 9 * 24
    return steep[..., None] * np.array([0, 255, 255, 0], np.uint8)


def transposed(x: np.ndarray) -> np.ndarray:
    return x.T


def shifted(x: np.ndarray, k: float) -> np.ndarray:
    return x + k


def top(diagnosis: Diagnosis) -> str:
    first = diagnosis.findings[0] if diagnosis.findings else None
    return "none" if first is None else f"`{first.id}`" + (f" {first.speedup:.2f}×" if first.speedup else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nsight", type=Path, help="the folder that holds extras/samples")
    parser.add_argument("--max-instructions", type=float, default=2e9, help="lower it to test sampling")
    args = parser.parse_args()
    cases = {
        name: run_case(args.nsight, folder, name, args.max_instructions)
        for folder, names in PAIRS.items()
        for name in names
    }
    print("| Kernel | ncu, µs | Modelled, µs | Ratio | Worst counter | DRAM bytes | Instructions |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, case in cases.items():
        times = f"{case.measured_us:.1f} | {case.modelled_us:.1f} | {case.modelled_us / case.measured_us:.2f}"
        others = f"{case.error('dram.bytes'):.1%} | {case.error('instructions.warp'):.0%}"
        print(f"| {name} | {times} | {case.error(*COUNTERS):.2%} | {others} |")
    print("\n| Pair | Measured gain | Modelled gain | First finding: report | First finding: emulator |")
    print("|---|--:|--:|---|---|")
    for first, second in PAIRS.values():
        before, after = cases[first], cases[second]
        gains = (
            f"{before.measured_us / after.measured_us:.2f}× | {before.modelled_us / after.modelled_us:.2f}×"
        )
        print(f"| {first} → {second} | {gains} | {top(before.report.diagnosis)} | {top(before.diagnosis)} |")
    modelled = tiled_sgemm_us()
    print(f"\nTiled SGEMM, RTX 4090: {modelled:,.0f} µs modelled, {modelled / SGEMM_US:.2f} of the report's.")


if __name__ == "__main__":
    main()

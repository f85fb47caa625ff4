"""The commands that a GPU's owner runs, end to end on the stand-in."""

import runpy
from pathlib import Path

import pytest
from support import fake_gpu, fake_ncu
from support.cli import ado

pytest.importorskip("pynvml", reason="the CUDA packages are installed only on Linux")

QUICK = ["timing.samples=2", "timing.processes=1", "timing.warmup_s=0", "ncu.path=absent/ncu"]


def test_a_run_labels_measured_counted_and_modelled_figures_apart(monkeypatch, example):
    fake_gpu.install(monkeypatch, [fake_gpu.SMALL])
    (run,) = ado(
        "run", "--config-dir", str(example), "kernel=scale", "runner=cuda", "size.n=32", *QUICK, "--json"
    ).runs
    assert (run["status"], run["runner"], run["device"]) == ("ok", "cuda", "tiny")
    origins = [run["origins"][name] for name in ("time.p50_us", "global.load.sectors", "model.time_us")]
    assert origins == ["measured", "counted", "modelled"]
    assert run["metrics"]["global.load.sectors"] == 32 * 32


def test_gpu_check_prints_both_sides(monkeypatch, capsys):
    fake_gpu.install(monkeypatch)
    script = runpy.run_path(str(Path(__file__).parents[3] / "experiments" / "gpu_check.py"))
    assert script["main"](["gemm", "--", "variant=fused", "size.m=16", "size.n=16", "size.k=16", *QUICK]) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if "time.p50_us" in line)
    assert "3.26 µs" in row and row.count("µs") == 2


def test_no_command_locks_the_clocks_unless_it_is_asked_to(monkeypatch, example):
    fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", error="permission")
    words = ["--config-dir", example, "kernel=scale", "runner=cuda", "size.n=32", *QUICK[:-1], "--json"]

    def controls():
        found = {call[call.index("--clock-control") + 1] for call in ncu.calls}
        ncu.path.with_name("ncu.calls").unlink()
        return found

    ado("run", *words, f"ncu.path={ncu.path.absolute()}")
    assert controls() == {"none"}
    (run,) = ado("run", *words, f"ncu.path={ncu.path.absolute()}", "ncu.clock_control=base").runs
    assert controls() == {"base"}
    ado("reproduce", run["run_id"])
    assert controls() == {"none"}

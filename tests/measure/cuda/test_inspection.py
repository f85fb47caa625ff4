"""Counters for a timed run: from a stand-in ncu that runs the target and hands back a real report."""

import logging
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import fake_gpu, fake_ncu
from support.jobs import COPY, cuda_job

from ado.measure.cuda import target

KERNEL_US = 2.256


@pytest.fixture
def report(nsight):
    return next(nsight.glob("extras/samples/uncoalescedGlobalAccesses/addConstDouble3.ncu-rep"))


def inspected(runner, job):
    return runner.inspect(job, runner.measure(job))


def test_ncu_profiles_just_the_variant_and_its_counters_join_the_timing(monkeypatch, cuda_runner, report):
    gpu = fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", report, run_command=True)
    monkeypatch.delenv("PYTHONPATH")  # the target must find what this process can import without it
    result = inspected(cuda_runner(ncu={"path": str(ncu.path.absolute())}), cuda_job())
    verbs = [call[1] if call[0] == "launch" else call[0] for call in gpu.calls]
    starts = [index for index, verb in enumerate(verbs) if verb == "profiler start"]
    assert [verbs[start + 1 : start + 3] for start in starts] == [
        ["hold", "profiler stop"],
        ["_Z1kPKfPfi", "profiler stop"],
    ]
    metrics = result.profile.metrics
    assert metrics.get("time.p50_us") == pytest.approx(KERNEL_US)
    assert metrics.get("profile.time_us") == pytest.approx(89.9, abs=0.1)
    assert (metrics.get("global.load.sectors"), metrics.origins["global.load.sectors"]) == (
        2_359_296,
        "measured",
    )
    assert metrics.get("gpu.clock_mhz") == 1410 and result.profile.roofs is None
    assert result.files["profile.ncu-rep"] == report.read_bytes()


def test_counts_at_another_size_stay_out_of_the_runs_own(monkeypatch, cuda_runner, report):
    fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", report)
    monkeypatch.setattr(target, "job_command", spy := Mock(wraps=target.job_command))
    runner = cuda_runner(ncu={"path": str(ncu.path.absolute()), "size": {"n": "n // 2"}})
    profile = inspected(runner, cuda_job()).profile
    assert spy.call_args.args[1].launches[0].grid == (2, 1, 1)
    assert profile.metrics.find("dram.bytes", "profile.time_us", "global.load.sectors") is None
    assert profile.metrics.get("sol.memory_pct") > 80
    assert profile.launches[0].metrics.get("time.p50_us") is None
    assert any("ncu ran at n=100" in note for note in profile.notes)


def test_forbidden_counters_are_told_once_and_the_emulator_steps_in(monkeypatch, cuda_runner, caplog):
    fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", error="permission")
    runner = cuda_runner(ncu={"path": str(ncu.path.absolute())})
    with caplog.at_level(logging.WARNING):
        profiles = [inspected(runner, cuda_job()).profile for _ in range(2)]
    assert len(ncu.calls) == 1 and caplog.text.count("ERR_NVGPUCTRPERM") == 1
    for profile in profiles:
        metrics = profile.metrics
        assert metrics.time().name == "time.p50_us" and metrics.time().value == pytest.approx(KERNEL_US)
        assert (metrics.get("global.load.sectors"), metrics.origins["global.load.sectors"]) == (25, "counted")
        assert metrics.origins["model.time_us"] == "modelled" and metrics.get("dram.bytes") is None
        assert profile.launches[0].lines and profile.launches[0].writes == ["y"]
        assert any("ERR_NVGPUCTRPERM" in note for note in profile.notes)


def test_one_failed_profile_is_a_warning_and_the_next_is_tried(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", error="program", only_with="job.pickle")
    runner, job = cuda_runner(ncu={"path": str(ncu.path.absolute())}), cuda_job()
    measurement = runner.measure(job)
    for _ in range(2):
        assert any(
            "No counters were measured" in text for text in runner.inspect(job, measurement).profile.warnings
        )
    assert len(ncu.calls) == 3


def test_a_program_that_fails_under_ncu_is_quoted(monkeypatch, cuda_runner, caplog):
    fake_gpu.install(monkeypatch)
    ncu = fake_ncu.install("bin", run_command=True)
    monkeypatch.setattr(target, "probe_command", lambda index: [sys.executable, "-S", "-c", "import absent"])
    profile = inspected(cuda_runner(ncu={"path": str(ncu.path.absolute())}), cuda_job()).profile
    with_cause = [record for record in caplog.messages if "No module named 'absent'" in record]
    assert len(with_cause) == 1 and profile.metrics.origins["global.load.sectors"] == "counted"


def test_a_race_that_the_gpu_got_away_with_is_reported(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch)
    racy = "__shared__ int s[64]; s[threadIdx.x] = i; if (s[63 - threadIdx.x] != 12345 && i < n)"
    runner = cuda_runner(ncu={"path": str(Path("absent/ncu").absolute())})
    profile = inspected(runner, cuda_job(COPY.replace("if (i < n)", racy))).profile
    assert any(re.search(r"race.*k\.cu:3|k\.cu:3.*race", warning) for warning in profile.warnings), (
        profile.warnings
    )
    assert profile.metrics.get("time.p50_us") == pytest.approx(KERNEL_US)

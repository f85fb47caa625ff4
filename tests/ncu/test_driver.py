import csv
import re
import subprocess
import sys
from functools import cache

import psutil
import pytest
from support import fake_ncu
from support.ncu_reports import as_csv, launch, read, sample, wide_rows, write

from ado.measure.cuda.query import has_nvidia_device
from ado.model.settings import NcuSettings
from ado.ncu import profiles
from ado.ncu.command import collecting, selecting
from ado.ncu.driver import NcuError, Selection, find_ncu
from ado.toolchain import toolkit

PROGRAM = [sys.executable, "-S", "-c", "pass"]
CHIPS = {
    "sm_75": ["tu104", "tu116"],
    "sm_80": ["ga100"],
    "sm_86": ["ga102"],
    "sm_89": ["ad102"],
    "sm_90": ["gh100"],
    "sm_100": ["gb100"],
    "sm_120": ["gb202"],
}


def stand_in(tmp_path, **plan):
    plan.setdefault("report", write(as_csv(wide_rows([launch(), launch(), launch("b")]))).resolve())
    fake = fake_ncu.install(tmp_path / "bin", **plan)
    return fake, find_ncu(str(fake.path))


def value_of(flag, words):
    assert words.count(flag) == 1
    return words[words.index(flag) + 1]


@pytest.mark.parametrize(
    ("arch", "settings", "select"),
    [
        ("sm_90", NcuSettings(clock_control="boost"), Selection()),
        (None, NcuSettings(clock_control="none"), Selection(["void k<(int)4>(float *)"], 2, 5)),
        ("sm_86", NcuSettings(set="full", metrics=["dram__bytes.sum"]), Selection(["_Z1kPf"])),
        (
            "sm_80",
            NcuSettings(flags=["--cache-control=none", "--replay-mode application", "-c", "1"]),
            Selection(["k"]),
        ),
    ],
)
def test_the_real_ncu_accepts_the_command_line(nsight, arch, settings, select):
    """It checks flags and sections first, so getting as far as the driver proves them valid."""
    if has_nvidia_device():
        pytest.skip("this check relies on there being no driver")
    with pytest.raises(NcuError, match="found no CUDA driver"):
        find_ncu(str(nsight)).profile(cuda_program(), settings, arch=arch, select=select)


def cuda_program():
    return [sys.executable, "-S", "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"]


@pytest.mark.parametrize(
    "settings", [NcuSettings(flags=["--no-such"]), NcuSettings(flags=["--section", "Nope"])]
)
def test_the_real_ncu_rejects_a_wrong_command_line(nsight, settings):
    with pytest.raises(NcuError, match="rejected its command line"):
        find_ncu(str(nsight)).profile(PROGRAM, settings, arch="sm_80")


@cache
def chip_metrics(nsight, chip):
    command = [nsight / "ncu", "--query-metrics", "--chips", chip]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return dict(re.findall(r"^(\w+__\w+) +(Counter|Ratio|Throughput)", listing, re.MULTILINE))


ROLLUPS = {
    "Counter": r"(sum|avg|max)(\.(per_second|peak_sustained|pct_of_peak_sustained_elapsed))?",
    "Ratio": "pct|ratio",
}


@pytest.mark.parametrize(("arch", "chip"), [(arch, chip) for arch, chips in CHIPS.items() for chip in chips])
def test_every_metric_exists_on_its_chip(nsight, arch, chip):
    flags = collecting(NcuSettings(), arch)
    if "--metrics" not in flags:
        assert "MemoryWorkloadAnalysis_Tables" in flags
        return
    known = chip_metrics(nsight, chip)
    asked = [name.split(".", 1) for name in value_of("--metrics", flags).split(",")]
    assert [base for base, _ in asked if base not in known] == []
    assert all(re.fullmatch(ROLLUPS[known[base]], rollup) for base, rollup in asked)


def test_volta_gets_sections_alone_and_their_metrics_are_enough(samples):
    assert "--metrics" not in collecting(NcuSettings(), "sm_70")
    for record in read(samples / "ncu" / "v100-openacc-miniweather.raw.csv"):
        assert profiles.hints(record.profile.metrics) == []


def test_the_hints_name_real_sections(nsight):
    notes = " ".join(read(as_csv(wide_rows([launch(metrics=[("a__b.sum", "", "1")])])))[0].profile.notes)
    texts = " ".join(path.read_text() for path in nsight.glob("sections/*.section"))
    named = re.findall(r"--section (\w+)", notes)
    assert len(named) > 5
    assert all(f'Identifier: "{section}"' in texts for section in named)


@pytest.mark.parametrize(
    ("name", "matches"),
    [
        ("void Sobel<double>(uchar4 *, uchar4 *, int, int)", True),
        ("void Sobel<float>(uchar4 *, uchar4 *, int, int)", False),
        ("Sobel", True),
        ("Sob", False),
    ],
)
def test_the_real_ncu_matches_the_named_instance(nsight, name, matches):
    command = [
        nsight / "ncu",
        "--import",
        sample(nsight, "sobelDouble"),
        "--csv",
        *selecting(Selection([name])),
    ]
    rows = csv.reader(subprocess.run(command, capture_output=True, text=True).stdout.splitlines())
    assert any("Duration" in row for row in rows) == matches


def test_a_capture_covers_the_sequence_and_logs_its_settings(tmp_path):
    fake, ncu = stand_in(tmp_path)
    capture = ncu.profile(PROGRAM, NcuSettings(), arch="sm_80", cache="hot")
    profile, (words,) = capture.sequence(), fake.calls
    assert [part.name for part in profile.launches] == ["copy(float *, int)"] * 2 + ["b"]
    assert (profile.metrics.get("profile.time_us"), profile.cache) == (3 * 1250.5, "hot")
    assert profile.notes[0] == "Under ncu 2026.1.0, caches were not flushed, and clock control was none."
    assert (value_of("--profile-from-start", words), words[-4:]) == ("off", PROGRAM)
    assert capture.report == (tmp_path / "report.csv").read_bytes()


def test_a_real_report_comes_back_with_its_lines(tmp_path, nsight):
    _, ncu = stand_in(tmp_path, report=sample(nsight, "transposeCoalesced"))
    (part,) = ncu.profile(PROGRAM, NcuSettings(), arch="sm_86").sequence().launches
    worst = max(part.lines, key=lambda line: line.metrics.get("shared.wavefronts") or 0)
    assert worst.metrics.get("shared.wavefronts") == 32 * worst.metrics.get("shared.wavefronts_ideal")


def test_the_users_flags_replace_ados_and_are_what_is_logged(tmp_path):
    fake, ncu = stand_in(tmp_path)
    capture = ncu.profile(PROGRAM, NcuSettings(flags=["--cache-control", "none"]), arch="sm_80", cache="cold")
    assert (value_of("--cache-control", fake.calls[0]), capture.sequence().cache) == ("none", "hot")


def test_an_old_ncu_is_not_asked_for_boost(tmp_path):
    fake, ncu = stand_in(tmp_path, version="2024.3.2")
    ncu.profile(PROGRAM, NcuSettings(clock_control="boost"), arch="sm_80")
    assert value_of("--clock-control", fake.calls[0]) == "none"


@pytest.mark.parametrize(
    ("error", "told", "permanent"),
    [
        ("permission", "NVreg_RestrictProfilingToAdminUsers=0", True),
        ("dcgm", "dcgmi profile --pause", True),
        ("driver", "does not work with the installed driver", True),
        ("mig", "ncu.clock_control=none", True),
        ("device", "does not support the GPU", True),
        ("metric", "no metric no__such;", True),
        ("program", "exited with status 3", False),
        ("no_kernels", "no kernel launch matched", False),
        ("silent", "wrote no report", False),
    ],
)
def test_each_failure_has_a_cause_and_a_fix(tmp_path, error, told, permanent):
    _, ncu = stand_in(tmp_path, error=error)
    with pytest.raises(NcuError, match=re.escape(told)) as failure:
        ncu.probe(PROGRAM, NcuSettings())
    assert failure.value.permanent == permanent


def test_a_program_that_fails_later_spoils_a_sequence_but_not_named_launches(tmp_path):
    _, ncu = stand_in(tmp_path, run_command=True)
    failing = [*PROGRAM[:-1], "raise SystemExit(4)"]
    capture = ncu.profile(failing, NcuSettings(), arch=None, select=Selection(["copy"]))
    assert capture.report_data.notes[-1] == "The program exited with status 4 under ncu."
    with pytest.raises(NcuError, match="status 4"):
        ncu.profile(failing, NcuSettings(), arch=None)


def test_a_template_that_ncu_spells_differently_is_profiled_by_its_function(tmp_path):
    fake, ncu = stand_in(tmp_path, error="no_kernels", only_with="demangled")
    ncu.profile(PROGRAM, NcuSettings(), arch=None, select=Selection(["void ns::k<(int)4, ns::Add>(int)"]))
    patterns = [value_of("--kernel-name", words) for words in fake.calls]
    assert patterns == [r"regex:\bk\b.*\b4\b.*\bAdd\b", "regex:^k$"]


def test_an_unreadable_report_is_ncus_failure(tmp_path):
    _, ncu = stand_in(tmp_path, report=None)
    with pytest.raises(NcuError, match="unusable: the report is cut off"):
        ncu.profile(PROGRAM, NcuSettings(), arch="sm_80")


def test_a_metric_that_this_version_lacks_falls_back_on_sections(tmp_path):
    fake, ncu = stand_in(tmp_path, error="metric", only_with="--metrics")
    assert ncu.profile(PROGRAM, NcuSettings(), arch="sm_80").sequence().launches
    assert ["--metrics" in words for words in fake.calls] == [True, False]


def test_a_hung_ncu_is_stopped(tmp_path):
    fake, ncu = stand_in(tmp_path, error="hang")
    with pytest.raises(NcuError, match=r"more than 0.3 s; raise ncu.timeout_s"):
        ncu.profile(PROGRAM, NcuSettings(timeout_s=0.3), arch="sm_80")
    assert not any(
        str(fake.path) in child.cmdline()
        for child in psutil.Process().children()
        if child.status() != "zombie"
    )


def test_ncu_is_found_off_the_path_and_past_an_impostor(tmp_path, monkeypatch):
    monkeypatch.setattr(toolkit, "_USUAL_PLACES", ())
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(NcuError, match="not installed; install Nsight Compute"):
        find_ncu()
    write("#!/bin/sh\necho 17.1.0\n", "ncu").chmod(0o755)
    fake = fake_ncu.install(tmp_path / "cuda" / "bin")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert (find_ncu().path, find_ncu().version) == (fake.path, "2026.1.0")
    with pytest.raises(NcuError, match="names no program"):
        find_ncu("absent/ncu")

import io
import logging
import math
import re
from contextlib import redirect_stderr

import pytest
from support.cli import ado
from support.toy import QUICK, variant, write_toy
from support.workspace import EMULATED, write_kernel

from ado.analysis.roofline import add_roofline
from ado.model.profile import Diagnosis, Finding, Profile, Roofs
from ado.model.record import Comparison, Expectation, RunRecord
from ado.report import brief, terminal
from ado.report.tables import Table
from ado.system import progress

WORDS = "Some words that go on for two lines of a narrow screen. " * 2 + "They end here."
COLUMNS = ["variant", "time (modelled)", "total", "decision", "bound", "top finding", "run"]
ROW = ["block_per_set", "1.88 ms", "1,305×", "undecided", "occupancy", "instruction_overhead", "cf1b157a"]


@pytest.mark.parametrize(("width", "parts"), [(120, 1), (80, 2), (40, 4)])
def test_a_narrow_terminal_breaks_no_cell_and_loses_none(width, parts, monkeypatch, capsys):
    monkeypatch.setattr(terminal.console, "_width", width)
    terminal.show_table(Table("", COLUMNS, [ROW]))
    printed = capsys.readouterr().out
    assert [cell for cell in ROW if cell not in printed] == []
    assert printed.count(ROW[0]) == parts
    assert max(map(len, printed.splitlines())) <= width


def crowded_run(warnings=2):
    """A GPU's run that has something to say in every part."""
    findings = [
        Finding(
            id=f"finding_{n}", speedup=9 - n, evidence=f"Evidence {n}. {WORDS}", fix=f"Remedy {n}. {WORDS}"
        )
        for n in range(5)
    ]
    profile = Profile(
        roofs=Roofs(tflops={"fp32": 10}, gbps={"dram": 1000}),
        precision="fp32",
        notes=[f"Note {n}. {WORDS}" for n in range(5)],
        warnings=[f"Warning {n}. {WORDS[:90]} End {n}." for n in range(warnings)],
    )
    profile.metrics.put("time.p50_us", 400, "measured")
    profile.metrics.put("work.flops", 1e9, "declared")
    profile.metrics.put("dram.bytes", 2e8, "modelled")
    profile.metrics.put("launch.registers", 40, "counted")
    add_roofline(profile)
    verdict = Comparison(
        verdict="faster", metric="time.p50_us", speedup=2, interval=(1.9, 2.1), method=WORDS[:60]
    )
    verdict.expectation = Expectation(finding="uncoalesced", summary=WORDS)
    return RunRecord(
        kernel="k", variant="v", runner="cuda", device="h100", size={"n": 64}, audit="a", iteration=1,
        decision="kept", comparison=verdict, profile=profile,
        diagnosis=Diagnosis(bound="memory", summary=WORDS, findings=findings),
    )  # fmt: skip


def test_the_rate_beside_the_roofs_share_is_over_the_same_time(capsys):
    run = crowded_run()
    run.profile.metrics.put("dram.gbps", 990, "measured")  # while ncu ran the kernel alone
    brief.show(run)
    assert "50.0% of the DRAM roof (modelled), 500 GB/s (modelled)." in capsys.readouterr().out


def height(text, width):
    return sum(math.ceil(len(line) / width) or 1 for line in text.splitlines())


@pytest.mark.parametrize("warnings", [0, 2, 8])
@pytest.mark.parametrize(("width", "is_terminal"), [(80, True), (120, True), (80, False)])
def test_a_crowded_run_takes_one_screen_and_loses_no_warning(
    width, is_terminal, warnings, monkeypatch, capsys
):
    monkeypatch.setattr(terminal.console, "_width", width)
    monkeypatch.setattr(terminal.console, "_force_terminal", is_terminal)
    monkeypatch.setattr(terminal.console, "_color_system", None)
    run, yardstick = crowded_run(warnings), crowded_run(0)
    yardstick.variant, yardstick.yardstick = "library", True
    yardstick.profile.metrics.put("time.p50_us", 100, "measured")
    with progress.log_to_stderr():
        for _ in range(4):
            progress.step("a line of the log")
        brief.show(run, [yardstick], "the last line")
    out, err = capsys.readouterr()
    assert height(err + out, width) <= 25
    wanted = ["P50: 400 µs (measured), 50.0% of the DRAM roof (modelled)", "0.250× the speed of library"]
    wanted += [
        "Iteration 1 of a: kept",
        "Faster",
        "1. finding_0",
        "2. finding_1",
        "Also: finding_3, finding_4",
    ]
    wanted += [f"Warning {n}." for n in range(warnings)]
    places = [out.index(text) for text in wanted]
    assert places == sorted(places)
    if warnings <= 2:
        assert "Remedy 0" in out
        assert out.count(" End ") + out.count("\nEnd ") == warnings


def test_the_rest_of_a_run_is_behind_verbose_and_in_its_history():
    write_kernel()
    short = ado("run", *EMULATED, "audit=a")
    assert height(short.err + short.out, 80) <= 25
    command = re.search(r"ado (history \w+)", short.out)[1]
    for whole in (ado(*command.split()), ado("history", "a:0"), ado("run", *EMULATED, "--verbose")):
        for detail in ("model.roofline.intensity", "Compiled for sm_80"):
            assert (detail in short.out, detail in whole.out) == (False, True)


def test_a_run_is_set_against_the_last_yardstick_of_its_size():
    words = [
        "run",
        *write_toy(variants={"own": variant("fast"), "peer": variant("fast", yardstick=True)}),
        *QUICK,
    ]
    ado(*words, "variant=peer", "size.n=8")
    assert "the speed of peer" in ado(*words, "size.n=8").out
    assert "the speed of" not in ado(*words, "size.n=16").out


def test_a_terminal_gets_a_bar_and_keeps_only_what_lasts(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("TTY_INTERACTIVE", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    screen = io.StringIO()
    screen.isatty = lambda: True
    with redirect_stderr(screen), progress.log_to_stderr():
        with progress.bar():
            logging.getLogger("ado").warning("[red]mind this")
            for _ in progress.track("ab", "letters"):
                pass
        assert progress.lines_so_far() == ["ado: [red]mind this"]
    assert all(text in screen.getvalue() for text in ("━", "[2/2] letters", "ado: [red]mind this\n"))

"""Profilers' text as it arrives from logs, comments, editors and pandas."""

import io
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from support.cli import ado
from support.ncu_reports import as_console, as_csv, launch, long_rows, read, sample, wide_rows, write
from support.traces import no_pictures

from ado.system.errors import InputError

pytestmark = pytest.mark.usefixtures(no_pictures.__name__)

TWO = [launch(), launch("void scale<4>(float *)", grid=8)]
NSYS = """ ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Total Time (ns)  Instances  Avg (ns)          Name
 --------  ---------------  ---------  ---------  -------------------
     75.0        3,000,000      2,000    1,500.0  scale(float *, int)
     25.0        1,000,000         10  100,000.0  solve

 ** CUDA GPU MemOps Summary (by Size) (cuda_gpu_mem_size_sum):

 Total (MB)  Count  Avg (MB)      Operation
 ----------  -----  --------  ------------------
     96.000      2    48.000  [CUDA memcpy HtoD]
"""
PERF = """
 Performance counter stats for './solve':

          1,203.50 msec task-clock          #    0.998 CPUs utilized
     4,000,000,000      cycles              #    3.324 GHz
     2,000,000,000      instructions        #    0.50  insn per cycle
                                            #     61.0 %  tma_backend_bound

       1.205900000 seconds time elapsed
"""
ALIGNED = {"ncu": as_console(TWO), "nsys": NSYS, "perf": PERF}
DELIMITED = {
    "ncu raw": as_csv(wide_rows(TWO)),
    "ncu details": as_csv(long_rows(TWO)),
    "nsys csv": 'Time (%),Total Time (ns),Instances,Name\n75.0,3000,20,"f(float *, int)"\n25.0,1000,10,g\n',
    "perf csv": "4000000000,,cycles,1203500000,100.00,,\n2000000000,,instructions,1203500000,100.00,,\n",
}
MARGINS = [
    "2025-03-04T10:11:12.{:07}Z ",
    "bench\tRun ncu\t2025-03-04T10:11:12.{}Z ",
    "[10:11:{:02}] ",
    "Mar 04 10:11:12 node7 job[{}]: ",
    "gpu-1  | ",
    "{:6}\t",
    "[1,0]<stdout>:",
    "0: ",
    "//",
    "    // ",
    "# ",
    " * ",
    "> > ",
]


def with_margin(text, margin):
    return "".join(margin.format(n * 7) + line for n, line in enumerate(text.splitlines(True)))


SPACINGS = {
    "no-break spaces": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "as a browser copies": lambda text: text.replace("  ", "\N{NO-BREAK SPACE} "),
    "tabs for indentation": lambda text: re.sub(r"(?m)^( {4})+", lambda m: "\t" * (len(m[0]) // 4), text),
    "a tab for each gap": lambda text: re.sub(" {2,}", "\t", text),
    "unexpand": lambda text: subprocess.check_output(["unexpand", "-a"], input=text, text=True),
    "all at once": lambda text: with_margin(re.sub(" {2,}", "\t", text), "//\N{NO-BREAK SPACE}"),
}


def results(text):
    found = [(run.kernel, run.params, run.profile.metrics.values) for run in read(text)]
    assert all(len(values) >= 3 for _, _, values in found)
    return found


@pytest.mark.parametrize("form", [*ALIGNED, *DELIMITED])
def test_a_margin_changes_nothing(form):
    text = (ALIGNED | DELIMITED)[form]
    for margin in MARGINS:
        assert results(with_margin(text, margin)) == results(text), margin


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("form", ALIGNED)
def test_other_spaces_change_nothing(form, spacing):
    assert results(SPACINGS[spacing](ALIGNED[form])) == results(ALIGNED[form])


@cache
def printed(nsight, flags):
    command = [nsight / "ncu", "--import", sample(nsight, "transposeCoalesced"), *flags.split()]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("flags", ["", "--page raw", "--print-details all", "--print-summary per-kernel"])
def test_ncus_own_text_loses_no_section_and_no_advice(nsight, flags):
    text = printed(nsight, flags)
    expected = results(text)
    for margin in (MARGINS[0], "//", "# "):
        assert results(with_margin(text, margin)) == expected, margin
    for name, respace in SPACINGS.items():
        assert results(respace(text)) == expected, name


def test_excerpts_with_different_margins_are_all_read():
    first, second = (as_console([one]) for one in TWO)
    assert results(first + with_margin(second, "# ")) == results(ALIGNED["ncu"])


def test_the_report_is_found_at_the_end_of_a_long_log():
    text = with_margin("building\n" * 50_000 + ALIGNED["ncu"], MARGINS[0])
    assert results(text) == results(ALIGNED["ncu"])


def test_a_margin_that_follows_no_pattern_is_named():
    lines = ALIGNED["ncu"].splitlines(True)
    with pytest.raises(InputError, match="line 5: the table's lines start with text that varies"):
        read("".join(f"{chr(97 + n % 26) * 3} {line}" for n, line in enumerate(lines)))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: pd.read_csv(text).to_csv(),
        lambda text: pd.read_csv(text).to_csv(index=False, na_rep="NaN"),
        lambda text: pd.read_csv(text).reset_index().to_csv(sep="\t"),
        lambda text: pd.read_csv(io.StringIO(pd.read_csv(text).to_csv())).to_csv(),
    ],
)
@pytest.mark.parametrize("form", ["ncu raw", "ncu details", "nsys csv"])
def test_a_csv_saved_by_pandas(form, resave):
    assert results(resave(io.StringIO(DELIMITED[form]))) == results(DELIMITED[form])


def test_a_raw_csv_whose_units_pandas_took_for_a_second_header():
    text = DELIMITED["ncu raw"]
    assert results(pd.read_csv(io.StringIO(text), header=[0, 1]).to_csv()) == results(text)


@pytest.mark.parametrize("text", [*ALIGNED.values(), DELIMITED["perf csv"], "main;solve 3\nmain;dot 4\n"])
def test_a_file_name_that_is_not_utf_8(text):
    path = write(text, os.fsdecode(b"mesur\xe9.txt"))
    runs = ado("import", path, "--keep-report", "--json").runs
    assert {run["variant"] for run in runs} <= {"mesur\N{REPLACEMENT CHARACTER}", "./solve"}
    assert [kept.read_text() for kept in Path("mlruns").rglob("mesur*")][:1] == [text]

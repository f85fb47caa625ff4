"""Run kernels that are written in Python, with few samples."""

import textwrap
from pathlib import Path

import ado

QUICK = {"cache": "hot", "timing": {"samples": 3, "processes": 1, "warmup_s": 0, "rounds": 0}}
WORDS = ["cache=hot", "timing.samples=3", "timing.processes=1", "timing.warmup_s=0", "timing.rounds=0"]


def outcomes(kernel, runner="cpu", **settings):
    """`ok`, or the status and the error, by variant."""
    frame = ado.run(kernel=kernel, runner=runner, **{"variant": "all", **QUICK, **settings})
    return {
        row.variant: "ok" if row.status == "ok" else f"{row.status}: {row.error}"
        for row in frame.itertuples()
    }


def write(text, name="mine.py"):
    Path(name).write_text(textwrap.dedent(text).lstrip("\n"))
    return name


def line_of(text, name="mine.py"):
    return f"{name}:{Path(name).read_text().partition(text)[0].count(chr(10)) + 1}"

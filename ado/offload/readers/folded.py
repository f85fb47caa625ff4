"""Folded stacks, as py-spy's raw format and stackcollapse-perf write them: `main;solve;dot 12`."""

import re
from collections import defaultdict
from functools import cache

from ado.offload.cpu_profile import Frame, Stack, Stacks, stack_of
from ado.system.userfile import UserFile

MAX_BYTES = 2 * 10**9
_LINE = re.compile(r"(.*)[ \t](\d{1,18}(?:\.\d+)?)")
_PYTHON_FRAME = re.compile(r"(.+?) \((.+?)(?::\d+)?\)")
_PY_SPY_THREAD = re.compile(r"thread \(.*")


def looks_folded(text: str) -> bool:
    """Nearly every line ends in a count, and some are stacks. Columns of figures are not."""
    lines = [line.strip() for line in text.splitlines()[:200] if line.strip() and not line.startswith("#")]
    stacks = [
        found[1] for line in lines if (found := _LINE.fullmatch(line)) and re.search("[a-zA-Z]", found[1])
    ]
    nested = any(";" in stack or re.search(r"\(.+\.py:\d+\)", stack) for stack in stacks)
    return nested and len(stacks) >= 0.8 * (len(lines) - 1)


def read_folded(file: UserFile) -> Stacks:
    file.limit(MAX_BYTES)
    frame = cache(_frame)
    threads: dict[str, dict[Stack, float]] = defaultdict(lambda: defaultdict(float))
    for number, line in enumerate(file.lines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        found = _LINE.fullmatch(line.rstrip())
        if not found:
            cause = "the line does not end in a count" if line.endswith("\n") else "the file is cut off"
            raise file.error(cause, number)
        names = [name.strip() for name in found[1].split(";") if name.strip()]
        thread = next((name for name in names[:3] if _PY_SPY_THREAD.fullmatch(name)), "")
        stack = stack_of(frame(name) for name in names if name != thread)
        threads[thread][stack] += float(found[2])
    return Stacks(dict(threads))


def _frame(text: str) -> Frame:
    found = _PYTHON_FRAME.fullmatch(text)
    return Frame(found[1], found[2]) if found and re.search(r"[.<]", found[2]) else Frame(text)

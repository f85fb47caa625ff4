from pathlib import Path
from typing import get_args

from ado.model.profile import KernelFinding
from ado.model.vocabulary import MEANINGS, meaning


def test_the_manual_lists_every_metric_and_finding():
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert [name for name in (*MEANINGS, *get_args(KernelFinding)) if f"| `{name}` |" not in page] == []


def test_a_modelled_metric_means_what_the_plain_one_does():
    assert meaning("model.unit.l1_pct") == meaning("unit.dram_pct") is not None
    assert meaning("no.such_metric") is None

"""A kernel that is declared in a notebook's cells, through a real Jupyter kernel."""

import os
import sys
import textwrap

import pytest
from support.cli import ado as command
from support.outside import needs
from support.python_kernels import QUICK
from support.workspace import artifact

pytestmark = needs("torch", "triton", "nbclient", "ipykernel")

CELLS = [
    "import ado, torch, triton\nimport triton.language as tl\nfrom torch import nn",
    "%time open('cells', 'a').write('.')",
    "DTYPE = torch.bfloat16\nact = nn.LeakyReLU(0.5)\nact.negative_slope = 0.25",
    """
    @ado.kernel(size={"n": 1024})
    def leaky(n, device):
        return {"x": torch.randn(n, device=device, dtype=DTYPE)}

    @leaky.reference
    def exact(x):
        return torch.maximum(x.double(), x.double() / 4)
    """,
    "@leaky.variant\ndef module(x):\n    return x",
    "@leaky.variant\ndef module(x):\n    return act(x)\n\nopen('cells', 'a').write('.')",
    """
    SLOPE = tl.constexpr(0.25)

    @triton.jit
    def bend(v):
        return tl.where(v < 0, SLOPE * v, v)

    @triton.jit
    def tiles(x, out, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, bend(tl.load(x + i)))

    launch = dict(source=tiles, grid=["n // BLOCK"], args=["x", "out"])
    leaky.variant(name="tiles", params={"BLOCK": 256}, cuda=[launch])
    """,
    f"timed = ado.run(kernel=leaky, variant='module', runner='cpu', **{QUICK}).iloc[0]",
    "counted = ado.run(kernel=leaky, variant='tiles', runner='emulator').iloc[0]",
    "print(timed.status, counted.status, timed.run_id)",
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_cells_are_run_stored_and_reproduced(monkeypatch, tmp_path):
    import nbclient
    import nbformat

    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))  # noqa: PTH120
    cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell).strip()) for cell in CELLS]
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=str(tmp_path), timeout=300)
    *statuses, run_id = notebook.cells[-1].outputs[0].text.split()
    assert statuses == ["ok", "ok"]
    assert "return act(x)" in artifact({"run_id": run_id}, "sources/leaky_kernel.py").read_text()
    assert command("reproduce", run_id, "--json").runs[0]["status"] == "ok"
    assert (tmp_path / "cells").read_text() == ".."

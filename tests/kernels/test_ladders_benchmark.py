"""experiments/ladders.py, on the stand-in GPU."""

import runpy
from pathlib import Path

import pytest
from support import fake_gpu
from support.jobs import builtin_spec

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "ladders.py"))


def test_every_row_names_a_step():
    steps = [(row.kernel, row.top) for row in SCRIPT["ROWS"]] + [lesson[:2] for lesson in SCRIPT["LESSONS"]]
    assert [step for step in steps if step[1] not in builtin_spec(step[0]).variants] == []


def test_the_top_step_meets_a_copy_of_as_many_bytes(monkeypatch):
    fake_gpu.install(monkeypatch)
    bench = SCRIPT["Bench"](["size.n=64", "timing.rounds=2", "timing.warmup_s=0"])
    try:
        (row,) = (row for row in SCRIPT["ROWS"] if row.kernel == "transpose")
        top = bench.ladder("transpose", "")[row.top]
        assert bench.peer(row, top, SCRIPT["COPY"]).bytes == top.bytes == 2 * 4 * 64 * 64
        _, _, (_, step, own_us, _, peer, peer_us, ratio) = SCRIPT["tops"](bench, [row])
    finally:
        bench.runner.close()
    assert (step, peer) == (f"`{row.top}`", "A copy")
    assert float(ratio.split()[0]) == pytest.approx(float(peer_us) / float(own_us), rel=0.05)

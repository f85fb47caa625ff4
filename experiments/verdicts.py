"""How often a verdict cries wolf, and how often it catches a real slowdown.

Each trial is what `ado compare` and an audit do: both sides in fresh processes, interleaved, with the default
settings. The slower side makes 12 passes over the same data where the other makes 10.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from ado.analysis.statistics import judge_samples, paired_speedup
from ado.config.request import Request
from ado.loop.loop import Runners
from ado.measure.cpu.runner import CpuRunner

KERNEL = """
size: {n: 65536}
args:
  x: {dtype: float32, shape: [n], init: uniform}
  y: {dtype: float32, shape: [n], output: true}
variants:
  passes: {params: {PASSES: 10}, cpu: ../passes.py:passes}
"""
CODE = """
import numpy as np

def passes(x, y, PASSES):
    for _ in range(PASSES):
        np.exp(x, out=y)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel").mkdir()
        (folder / "kernel" / "passes.yaml").write_text(KERNEL)
        (folder / "passes.py").write_text(CODE)
        usual, slower = Request(
            ["kernel=passes", "runner=cpu", "params.PASSES=10,12"], [folder], True
        ).points()
        runner = Runners().of(usual)
        assert isinstance(runner, CpuRunner)
        for title, after in (("identical code", usual), ("20% more work", slower)):
            verdicts: Counter[str] = Counter()
            pairs = 0
            for _ in range(trials):
                rounds = runner.alternate(usual.job, after.job, usual.settings.timing.rounds).rounds
                verdicts[judge_samples(paired_speedup(rounds), paired=True)] += 1
                pairs += len(rounds)
            print(
                f"{title}, {trials} trials: {dict(verdicts)}; {pairs / trials:.1f} pairs a trial", flush=True
            )


if __name__ == "__main__":
    main()

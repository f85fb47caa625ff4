"""How long `ado history AUDIT` takes on a store of 5,000 runs, beside a store of that audit alone.

python experiments/history_scale.py [FOLDER]

With FOLDER, the stores are kept there and used again. The target is 4 s, as a new process.
"""

import argparse
import json
import math
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from ado.system.files import digest

RUNS = 5000
TARGET_S = 4.0
AUDIT = "measured"
TABLES = ("runs", "tags", "params", "metrics", "latest_metrics")
ADO = [sys.executable, "-m", "ado"]


def fill(database: Path) -> int:
    """Copy the audit's rows, with all their metrics and tags, as further audits. Returns the count of runs.

    In SQL, because logging them one by one takes many minutes and gives the same tables.
    """
    with closing(sqlite3.connect(database)) as connection, connection:
        ids = [run_id for (run_id,) in connection.execute("SELECT run_uuid FROM runs")]
        rows = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES}
        for copy in range(math.ceil(RUNS / len(ids)) - 1):
            name = f"copy-{copy}"
            renamed = {run_id: uuid.uuid4().hex for run_id in ids}
            renamed |= {AUDIT: name, digest(AUDIT): digest(name)}
            for table, originals in rows.items():
                marks = ", ".join("?" * len(originals[0]))
                copies = [[renamed.get(value, value) for value in row] for row in originals]
                connection.executemany(f"INSERT INTO {table} VALUES ({marks})", copies)
        return int(connection.execute("SELECT count(*) FROM runs").fetchone()[0])


def history(folder: Path) -> tuple[float, int]:
    start = time.perf_counter()
    printed = subprocess.run([*ADO, "history", AUDIT, "--json"], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start, len(json.loads(printed.stdout)["runs"])


def measure(folder: Path) -> bool:
    small, large = folder / "small", folder / "large"
    if not large.exists():
        small.mkdir(parents=True)
        command = [*ADO, "audit", "kernel=gemm", "runner=emulator", "all=true", f"audit={AUDIT}"]
        subprocess.run(command, cwd=small, capture_output=True, check=True)
        shutil.copytree(small, large)
    count = fill(large / "mlruns" / "mlflow.db")
    pairs = [(history(small), history(large)) for _ in range(5)]
    alone, among = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    print(f"{pairs[0][1][1]} iterations, median of 5 interleaved calls")
    print(f"alone: {alone:.2f} s; among {count:,} runs: {among:.2f} s ({among / alone:.2f}×)")
    return among <= TARGET_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(folder.absolute() if folder else Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())

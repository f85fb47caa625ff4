"""`ado export`."""

import argparse
from pathlib import Path

from ado.cli.output import emit_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audit")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: AUDIT.ado.zip")
    parser.epilog = (
        "The archive holds the sources, and the host's name and paths. `ado import FILE` loads it."
    )


def execute(args: argparse.Namespace) -> int:
    from ado.loop.export import export
    from ado.report.terminal import say

    path = export(args.audit, args.output)
    say(f"Wrote {path}")
    if args.json:
        emit_json({"audit": args.audit, "path": str(path.absolute())})
    return 0

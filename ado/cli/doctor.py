"""`ado doctor`."""

import argparse
from dataclasses import asdict

from ado.cli.output import emit_json

_STYLES = {"ok": "green", "missing": "yellow", "broken": "bold red", "unknown": "dim"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ncu", metavar="PATH", help="check this ncu, as ncu.path would name it")
    parser.epilog = "The status is 1 if something is broken, and 0 if it is only missing."


def execute(args: argparse.Namespace) -> int:
    from rich.table import Table
    from rich.text import Text

    from ado.doctor import examine
    from ado.report.terminal import console

    checks = examine(args.ncu)
    if args.json:
        emit_json({"checks": [asdict(check) for check in checks]})
    else:
        table = Table.grid(padding=(0, 2))
        for _ in range(3):
            table.add_column(overflow="fold")
        for check in checks:
            text = check.detail + (f"\nFix: {check.fix}" if check.fix else "")
            table.add_row(Text(check.name, "bold"), Text(check.status, _STYLES[check.status]), Text(text))
        console.print(table)
    return int(any(check.status == "broken" for check in checks))

"""`ado audit`."""

import argparse
from typing import TYPE_CHECKING

from ado.cli.output import conclude

if TYPE_CHECKING:
    from ado.config.request import Request

_EXAMPLES = """examples:
  ado audit kernel=gemm runner=cpu
  ado audit kernel=gemm runner=emulator device=a100 all=true
  ado audit --config-dir mine kernel=scale audit=my-name

keys: those of `ado run`. variant= is where to start, audit= names the audit, all=true tries every variant."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your kernel/NAME.yaml",
    )
    parser.epilog = _EXAMPLES


def execute(args: argparse.Namespace) -> int:
    from ado.config.request import Request

    return perform(Request(args.overrides, args.config_dir), args)


def perform(request: "Request", args: argparse.Namespace) -> int:
    from ado.loop.audit import audit
    from ado.report.terminal import say, show_audit

    audits = audit(request)
    for record in audits:
        say()
        show_audit(record)
    runs = [run for record in audits for run in record.iterations + record.others]
    summaries = [{"audit": a.name, "run_id": a.run_id, "stop_reason": a.stop_reason} for a in audits]
    return conclude(runs, args, audits=summaries)

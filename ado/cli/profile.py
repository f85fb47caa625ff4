"""`ado profile`."""

import argparse
import re
import shlex
from typing import TYPE_CHECKING

from ado.cli.importing import add_timeline_flags
from ado.cli.output import conclude
from ado.system.errors import InputError

if TYPE_CHECKING:
    from ado.importing.profiling import Profiled
    from ado.model.settings import NcuSettings

_SHOWN_ACTIONS = 8
_EXAMPLES = """examples:
  ado profile -- ./solver input.dat
  ado profile --audit training --nvtx step -- python train.py
  ado profile --top 1 ncu.set=full ncu.timeout_s=60 -- ./solver

The program runs once under nsys, and once more under ncu for each kernel."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "ado profile [flags] [ncu.KEY=VALUE ...] -- COMMAND"
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "overrides", nargs="*", metavar="ncu.KEY=VALUE", help="ncu's settings, as in `ado run`"
    )
    parser.add_argument("--audit", metavar="NAME", help="add the timeline to this audit as an iteration")
    parser.add_argument("--note", metavar="TEXT", help="the hypothesis behind this iteration")
    parser.add_argument("--force", action="store_true", help="add to an audit although the device differs")
    parser.add_argument(
        "--top", type=_count, default=3, metavar="N", help="kernels for ncu, at most (default: 3)"
    )
    parser.add_argument("--launches", type=_count, default=3, metavar="N", help="of each kernel (default: 3)")
    parser.add_argument("--nsys", metavar="PATH", help="the nsys to use")
    parser.add_argument(
        "--nsys-flags", type=shlex.split, default=[], metavar="FLAGS", help="more for `nsys profile`"
    )
    parser.add_argument(
        "--keep-report",
        action="store_true",
        help="store the reports too; they hold the environment and sources",
    )
    add_timeline_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if not args.command:
        raise InputError("name the program after `--`, as in `ado profile -- ./solver input.dat`")
    if args.audit is not None and not args.audit.strip():
        raise InputError("--audit needs a name")
    if not args.launches:
        raise InputError("--launches needs at least 1; to leave ncu out, pass --top 0")
    ncu = _ncu_settings(args.overrides)

    from ado.importing.profiling import Plan, profile
    from ado.model.reader import ImportOptions

    options = ImportOptions(window_us=args.window, nvtx=args.nvtx, keep_report=args.keep_report)
    names = ("top", "launches", "nsys", "nsys_flags", "audit", "note", "force")
    outcome = profile(Plan(args.command, options, ncu=ncu, **{name: getattr(args, name) for name in names}))
    if not args.json:
        _show(outcome)
    actions = [action.model_dump() for action in outcome.actions]
    return conclude([outcome.timeline, *outcome.kernels], args, actions=actions)


def _ncu_settings(overrides: list[str]) -> "NcuSettings":
    from ado.config.compose import Composer
    from ado.model.settings import NcuSettings
    from ado.model.validation import validate

    for override in overrides:
        if not override.startswith("ncu.") or override.startswith(("ncu.points", "ncu.size")):
            raise InputError(
                f"unexpected '{override}'; the command goes after `--`, and the keys are ncu.set, "
                "ncu.metrics, ncu.flags, ncu.clock_control, ncu.path and ncu.timeout_s"
            )
    return validate(NcuSettings, Composer().point(overrides)["ncu"], "ncu")


def _show(outcome: "Profiled") -> None:
    from ado.importing.profiling import ACTIONS
    from ado.report import tables, terminal
    from ado.report.story import finding_heading

    # The one list at the end stands for the timeline's findings and for its own table.
    timeline = outcome.timeline.model_copy(deep=True)
    timeline.diagnosis.findings = []
    timeline.profile.details["tables"].pop(ACTIONS, None)
    terminal.show_run(timeline)
    if outcome.kernels:
        terminal.say()
        names = [run.kernel for run in outcome.kernels]
        terminal.show_table(tables.runs_table("Kernels under ncu", outcome.kernels, {"kernel": names}))
    if outcome.actions:
        terminal.say(f"{ACTIONS}, by gain for the whole run", "bold")
    for rank, action in enumerate(outcome.actions[:_SHOWN_ACTIONS], 1):
        terminal.say(f"{rank}. {finding_heading(action)}", "bold")
        terminal.say(f"{action.evidence}\nFix: {action.fix}", indent=3)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)

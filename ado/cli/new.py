"""`ado new`."""

import argparse
import shlex
from pathlib import Path

from ado.cli.output import emit_json, program

_EXAMPLES = """examples:
  ado new softmax                      a config, a .cu file and a reference, which run as they are
  ado new blur --from src/blur.cu      a config drafted from the kernels in that file

No file is ever overwritten."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="what kernel= will call it")
    parser.add_argument("--from", dest="source", type=Path, metavar="FILE", help="CUDA source to draft from")
    parser.add_argument(
        "--config-dir", "-cd", type=Path, metavar="DIR", help="where to write (default: NAME)"
    )
    parser.epilog = _EXAMPLES


def execute(args: argparse.Namespace) -> int:
    from ado.config.new import new
    from ado.report.terminal import say

    created = new(args.name, args.config_dir, args.source)
    folder = str(created.folder)
    where = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    commands = [f"{program()} run --config-dir {where} kernel={name}" for name in created.kernels]
    if args.json:
        emit_json({"files": list(map(str, created.files)), "kernels": created.kernels, "commands": commands})
        return 0
    for path in created.files:
        say(f"Wrote {path}")
    say("Check the draft's guesses, then run it:" if args.source else "Run it:")
    for command in commands:
        say(f"  {command}", "bold")
    return 0

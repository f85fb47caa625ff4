"""`ado run`."""

import argparse

from ado.cli import audit
from ado.cli.output import conclude, emit_runs

_EXAMPLES = """examples:
  ado run kernel=gemm variant=coalesced runner=cpu size.n=512
  ado run -m kernel=gemm variant=naive,fused size.n=256,512
  ado run --config-dir mine kernel=scale audit=speedup note="float4 loads"
  ado run experiment=NAME

keys: kernel, variant, size.*, params.*, runner (auto, cuda, emulator, cpu), device, cache (cold, hot),
seed, timeout_s, timing.*, ncu.*, audit, note, resume, force. --cfg shows them all with their values."""


def configure(parser: argparse.ArgumentParser) -> None:
    audit.configure(parser)
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep lists and ranges, under one parent run"
    )
    parser.add_argument("--cfg", action="store_true", help="print the composed config and run nothing")
    parser.add_argument("--force", action="store_true", help="the same as force=true")
    parser.epilog = _EXAMPLES


def execute(args: argparse.Namespace) -> int:
    from ado.config.request import Request

    request = Request(args.overrides + ["force=true"] * args.force, args.config_dir, args.multirun)
    if args.cfg:
        print(request.as_yaml(), end="")
        return 0
    if request.options.command:
        from ado.cli.main import dispatch

        rest = [override for override in request.overrides if not override.startswith("experiment=")]
        rest += [f"--config-dir={folder}" for folder in args.config_dir]
        return dispatch([*map(str, request.options.command), *rest, *["--json"] * args.json])
    if request.options.audits:
        return audit.perform(request, args)

    from ado.loop.run import run
    from ado.report import terminal

    outcome = run(request)
    if not outcome.is_sweep:
        return emit_runs(outcome.runs, args)
    terminal.show_sweep(outcome.runs, request.options.plot.y)
    if outcome.plot:
        terminal.say(f"Plot: {outcome.plot}")
    return conclude(outcome.runs, args)

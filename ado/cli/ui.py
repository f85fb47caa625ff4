"""`ado ui`."""

import argparse
from contextlib import suppress

from ado.cli.output import emit_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="on 127.0.0.1; by default the first free one from 5000")


def execute(args: argparse.Namespace) -> int:
    import logging

    from ado.loop.ui import open_ui

    def announce(addresses: dict[str, str]) -> None:
        if args.json:
            emit_json(addresses)
        for name, address in addresses.items():
            print(f"{name.replace('_', ' ').capitalize()}: {address}", flush=True)

    logging.getLogger(__name__).info("starting MLflow's UI; Ctrl-C stops it")
    with suppress(KeyboardInterrupt):
        open_ui(args.port, announce)
    return 0

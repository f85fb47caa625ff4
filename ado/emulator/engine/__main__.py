"""`python -m ado.emulator.engine` compiles the parts that most launches need, ahead of the first."""

from ado.emulator.engine import access, blocks, global_races, races, taint, warps
from ado.emulator.engine.native import address_of

if __name__ == "__main__":
    checks = races.watch, global_races.watch_global, taint.propagate
    for handler in (blocks.run, access.resolve, warps.rendezvous, *checks):
        address_of(handler)

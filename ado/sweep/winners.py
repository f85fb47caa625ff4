"""A sweep's fastest runs, which alone are profiled under `ncu.points=best`."""

from ado.loop.bench import Result
from ado.loop.logbook import Logbook
from ado.report import ranking


def winners(results: list[Result]) -> list[Result]:
    """The fastest run of each size. A yardstick is nobody's own work, so it does not win."""
    own = [result for result in results if result.record.status == "ok" and not result.record.yardstick]
    firsts = [group[0] for group in ranking.rankings([result.record for result in own]).values()]
    return [result for result in own if any(result.record is first for first in firsts)]


def to_inspect(results: list[Result]) -> list[Result]:
    return [
        winner
        for winner in winners(results)
        if winner.point.settings.ncu.points == "best" and winner.point.settings.runner.name == "cuda"
    ]


def inspect(logbook: Logbook, winner: Result, parent: str) -> None:
    logbook.bench.inspect(winner)
    logbook.add(winner.record, winner.files, parent_id=parent)

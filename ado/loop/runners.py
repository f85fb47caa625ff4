"""The runners of one command. Each is set up once, however many points use it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path

from ado.config.devices import load_catalog
from ado.config.points import Point
from ado.config.request import AHEAD
from ado.hardware.device import Device
from ado.measure.base import Runner
from ado.measure.registry import make_runner, runner_class


class Runners:
    def __init__(self, config_dirs: Sequence[Path] = ()) -> None:
        self.config_dirs = config_dirs
        self._runners: dict[str, Runner] = {}
        self._open = ExitStack()

    @cached_property
    def _catalog(self) -> list[Device]:
        return load_catalog(self.config_dirs)

    def of(self, point: Point) -> Runner:
        if (key := point.setting) not in self._runners:
            catalog = self._catalog if point.job.target == "cuda" else []
            self._runners[key] = make_runner(point.settings, point.device, catalog)
            self._open.callback(self._runners[key].close)
        return self._runners[key]

    def admit(self, points: Iterable[Point]) -> None:
        for point in points:
            runner = self.of(point)
            if point.job.skip_reason is None:
                runner.admit(point.job)

    def expect(self, points: Sequence[Point], in_sweep: bool = False) -> None:
        """Let the runners start on what comes next."""
        points = [point for point in points if point.job.skip_reason is None]
        for runner in dict.fromkeys(map(self.of, points)):
            own = [point for point in points if self.of(point) is runner]
            runner.expect([p.job for p in own], [p.job for p in own if wants_counters(p, in_sweep)])

    def ahead_of(self, points: Iterable[Point]) -> Iterator[Point]:
        """A sweep's points, each admitted and expected well before its turn."""
        rest, window = iter(points), list[Point]()
        while (new := list(islice(rest, AHEAD - len(window)))) or window:
            self.admit(new)
            window += new
            self.expect(window, in_sweep=True)
            yield window.pop(0)

    def close(self) -> None:
        self._runners.clear()
        self._open.close()


def wants_counters(point: Point, in_sweep: bool) -> bool:
    """`best` is settled at the end of a sweep; a run on its own is the best there is."""
    can_inspect = runner_class(point.settings.runner.name).inspect is not Runner.inspect
    return can_inspect and point.settings.ncu.points in ("all", "all" if in_sweep else "best")

"""A variant as a call that queues its work: launches or a Python function, perhaps as a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ado.measure.cuda import driver
from ado.measure.cuda.buffers import DeviceBuffers
from ado.measure.data import Arrays, call_arguments, named_results
from ado.measure.launches.prepare import Prepared
from ado.measure.usercode import bind
from ado.model.job import Job
from ado.system.errors import WrongResult

_POISON_BYTE = 0xFF


class Work:
    def __init__(self, job: Job, prepared: Sequence[Prepared], buffers: DeviceBuffers) -> None:
        self.job, self.buffers = job, buffers
        self.launches = [driver.launcher(step, buffers.addresses) for step in prepared]
        self.call: Callable[[], Any] = self._launch_all
        if job.function:
            self.call = bind(job.function, call_arguments(job, job.args, buffers.arrays()))
        if job.graph:
            self._replay, self._captured = driver.capture(self.call)
            self.call = self._replay_graph
            # Work on another stream ran, and was not captured. Its results must not pass for the graph's.
            driver.synchronize()
            self._poison(self._captured)
            buffers.restore()

    def run(self) -> Arrays:
        """Call once from the initial state, and return every buffer."""
        self.buffers.restore()
        returned = self.call()
        driver.synchronize()
        arrays = self.buffers.download()
        for name, value in self._results(returned).items():
            view = driver.device_view(value)
            result, array = np.asarray(value) if view is None else view.get(), arrays[name]
            if result.shape != array.shape and not result.size == array.size == 1:
                raise WrongResult(f"the returned {name} has the shape {result.shape}, not {array.shape}")
            array[...] = result
        # A later call that skips its work could be handed this memory again, right answer and all.
        self._poison(returned)
        return arrays

    def _launch_all(self) -> None:
        for launch in self.launches:
            launch()

    def _replay_graph(self) -> Any:
        self._replay()
        return self._captured

    def _results(self, returned: Any) -> dict[str, Any]:
        return (
            {} if returned is None else named_results(self.job, returned, "a function that returns anything")
        )

    def _poison(self, returned: Any) -> None:
        for view in map(driver.device_view, self._results(returned).values()):
            dense = view is not None and (view.flags.c_contiguous or view.flags.f_contiguous)
            if view is not None and dense and not self.buffers.holds(view.data.ptr):
                driver.fill(view.data.ptr, _POISON_BYTE, view.nbytes)
        driver.synchronize()

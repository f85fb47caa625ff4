"""CuPy fuses the three operations into one kernel."""

from typing import Any

import cupy


def step(particles: Any, dt: float, rise_limit: float, fall_limit: float) -> None:
    _fused(*particles, *map(cupy.float32, (dt, rise_limit, fall_limit)))


@cupy.fuse()
def _fused(position: Any, velocity: Any, force: Any, charge: Any, dt: Any, rise: Any, fall: Any) -> None:
    free = velocity + force * charge * dt
    limit = cupy.where(free > 0, rise, fall)
    dragged = limit * cupy.tanh(free / limit)
    position += dragged * dt
    velocity[...] = dragged

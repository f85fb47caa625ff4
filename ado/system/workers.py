"""Call a function in a fresh process with a deadline, so that a crash or hang costs one call.

Workers are forked from a server that has already imported the heavy modules, which takes milliseconds
where a new interpreter takes a second. Unlike multiprocessing's fork server, it never imports the
user's main script, and nothing outlives the process that started it.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

from ado.system.errors import DeadlineExceeded, VariantError

T = TypeVar("T")


class WorkerCrashed(VariantError):
    pass


class _Server:
    def __init__(self, preload: tuple[str, ...]) -> None:
        self.connection, theirs = Pipe()
        # Users' code may print, and stdout is reserved for JSON. A session of its own keeps Ctrl-C away:
        # the server cleans up when the connection closes, however this process ends.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ado.system.server", str(theirs.fileno()), *preload],
            stdin=subprocess.DEVNULL,
            stdout=2,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        theirs.close()
        self.owner = os.getpid()
        self.lock = threading.Lock()

    def stop(self) -> None:
        self.connection.close()
        if self.owner == os.getpid():
            self.process.wait()


_servers: dict[tuple[str, ...], _Server] = {}


def start(preload: Sequence[str] = ()) -> _Server:
    """Start importing `preload` in the background, ahead of the first call that needs it."""
    key = tuple(preload)
    server = _servers.get(key)
    if server is None or server.owner != os.getpid() or server.process.poll() is not None:
        server = _servers[key] = _Server(key)
        atexit.register(server.stop)
    return server


def call(function: Callable[..., T], *args: Any, timeout_s: float, preload: Sequence[str] = ()) -> T:
    """Run an importable function on picklable arguments, in this process's folder and environment.

    An `AdoError` that it raises is raised here; any other exception becomes a `VariantError`.
    `preload` names modules to import once for all such calls. They must not open a device or start threads.
    """
    request = pickle.dumps((function, args))
    server = start(preload)
    with server.lock:
        try:
            server.connection.send((request, timeout_s, str(Path.cwd()), dict(os.environ), sys.path))
            exit_code, reply = server.connection.recv()
        except (EOFError, ConnectionError):
            server.stop()
            raise WorkerCrashed("the worker's server was killed") from None
        except KeyboardInterrupt:
            server.stop()
            raise
    if exit_code is None:
        raise DeadlineExceeded(f"no result within {timeout_s:g} s; if it is only slow, raise timeout_s")
    if reply is None:
        raise WorkerCrashed(_describe_exit(exit_code))
    succeeded, value = pickle.loads(reply)
    if not succeeded:
        raise value
    return value


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"the worker exited with status {code} before it had a result"
    hint = ", which often means that memory ran out" if -code == signal.SIGKILL else ""
    return f"the worker crashed with {signal.Signals(-code).name}{hint}"

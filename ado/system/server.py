"""The process that workers are forked from. See `workers` for the other end."""

import ctypes
import gc
import importlib
import os
import pickle
import signal
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NoReturn

from ado.system.errors import AdoError, VariantError

_PR_SET_PDEATHSIG = 1
_PACKAGE = Path(__file__).parent.parent


def serve(client: Connection, preload: list[str]) -> None:
    gc.disable()
    # macOS's frameworks are not safe to use after a fork, so there each worker imports for itself.
    for module in preload if sys.platform == "linux" else []:
        # The worker that needs a broken module reports it.
        with suppress(ImportError):
            importlib.import_module(module)
    # The collector would otherwise touch, and so copy, every inherited page in every worker.
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        while True:
            request, timeout_s, folder, environment, sys.path[:] = client.recv()
            results, sink = Pipe(duplex=False)
            worker = os.fork()
            if worker == 0:
                client.close()
                _work(request, folder, environment, sink)
            sink.close()
            with results:
                client.send(_supervise(worker, results, client, timeout_s))


def _supervise(
    worker: int, results: Connection, client: Connection, timeout_s: float
) -> tuple[int | None, bytes | None]:
    """The worker's exit code, or None past the deadline, and its reply if it gave one."""
    deadline = time.monotonic() + timeout_s
    reply, status = None, None
    try:
        while status is None and reply is None and time.monotonic() < deadline:
            # A process that the worker started can hold the pipe open, so poll for its exit too.
            ready = wait([results, client], timeout=0.1)
            if client in ready:
                raise EOFError
            if results in ready:
                with suppress(EOFError, OSError):
                    reply = results.recv_bytes()
            if reply is None and (ended := os.waitpid(worker, os.WNOHANG))[0]:
                status = ended[1]
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        if status is None:
            os.kill(worker, signal.SIGKILL)
            os.waitpid(worker, 0)
    if reply is not None:
        return 0, reply
    return (None if status is None else os.waitstatus_to_exitcode(status)), None


def _work(request: bytes, folder: str, environment: dict[str, str], sink: Connection) -> NoReturn:
    try:
        os.setpgid(0, 0)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        reply = _attempt(request)
        sys.stdout.flush()
        sys.stderr.flush()
        sink.send_bytes(reply)
    finally:
        os._exit(1)


def _attempt(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return pickle.dumps((True, function(*args)))
    except AdoError as error:
        return pickle.dumps((False, error))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - users' code can raise anything
        failure = VariantError(_one_line(error))
        failure.add_note(traceback.format_exc())
        return pickle.dumps((False, failure))


def _one_line(error: BaseException) -> str:
    """The error's first lines, and the deepest place in the user's own code that it passed through."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    text = f"{type(error).__name__}: {' '.join(lines[:2])}"
    installed = (sys.prefix, sys.base_prefix, str(_PACKAGE), "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(installed)]
    return f"{text} ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else text


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2:])

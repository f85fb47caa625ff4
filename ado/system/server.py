"""The process that workers are forked from, and the workers' own loop. See `workers` for the other end."""

import ctypes
import gc
import importlib
import os
import pickle
import re
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NoReturn

from ado.system.errors import AdoError, MissingLibrary, VariantError
from ado.system.workers import to_caller

_PR_SET_PDEATHSIG = 1
_NO_LIBRARY = re.compile(r'cannot open shared object file|Failure finding "lib')  # dlopen's and NVIDIA's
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
    exit_codes: dict[int, int | None] = {}
    with suppress(EOFError, ConnectionError):
        while True:
            verb, worker = client.recv()
            if verb == "fork":
                exit_codes[worker := _fork(client)] = None
                client.send(worker)
            elif verb == "poll":
                if exit_codes[worker] is None and (ended := os.waitpid(worker, os.WNOHANG))[0]:
                    exit_codes[worker] = os.waitstatus_to_exitcode(ended[1])
                client.send(exit_codes[worker])
            else:
                _end(worker, exit_codes.pop(worker))
                client.send(None)
    for worker, code in exit_codes.items():
        _end(worker, code)


def _fork(client: Connection) -> int:
    with Connection(recv_handle(client)) as connection:
        worker = os.fork()
        if worker == 0:
            client.close()
            _work(connection)
    return worker


def _end(worker: int, exit_code: int | None) -> None:
    """With all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
    if exit_code is None:
        os.kill(worker, signal.SIGKILL)
        os.waitpid(worker, 0)


def _work(connection: Connection) -> NoReturn:
    try:
        os.setpgid(0, 0)
        to_caller.append(connection)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        while True:
            request, folder, environment, sys.path[:] = connection.recv()
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            reply = _attempt(request)
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send(reply)
    finally:
        os._exit(1)


def _attempt(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return pickle.dumps((True, function(*args)))
    except AdoError as error:
        return pickle.dumps((False, error))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - users' code can raise anything
        is_missing = isinstance(error, ImportError) or _NO_LIBRARY.search(str(error))
        failure = (MissingLibrary if is_missing else VariantError)(_one_line(error))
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

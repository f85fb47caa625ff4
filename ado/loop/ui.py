"""`ado ui`: MLflow's UI on this store."""

from collections.abc import Callable

from ado.loop.logbook import Logbook
from ado.system.errors import AdoError
from ado.tracking import server


def open_ui(port: int | None, announce: Callable[[dict[str, str]], None]) -> None:
    """Serve until interrupted. `announce` gets the addresses once they answer."""
    logbook = Logbook()
    store = logbook.store
    store.save_view()
    pages = {"runs": store.links.runs()}
    if audits := store.audits():
        pages["latest_audit"] = store.links.run(audits[0].info.run_id)
    if logbook.location.is_server:
        announce({name: f"{str(logbook.location).rstrip('/')}/{page}" for name, page in pages.items()})
        return
    port = server.free_port(port)
    with server.serve(logbook.location, port) as process:
        announce({name: f"http://{server.HOST}:{port}/{page}" for name, page in pages.items()})
        raise AdoError(f"MLflow's server ended with status {process.wait()}")

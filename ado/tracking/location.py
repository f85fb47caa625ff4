"""Where the store is. Nothing here imports MLflow or touches the disk."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from ado.system.errors import AdoError, InputError

_SQLITE = "sqlite:///"


class StoreError(AdoError):
    """The store cannot be reached, read or written."""


@dataclass(frozen=True)
class Location:
    uri: str
    database: Path | None  # where the store is a SQLite file, which has its artifacts beside it
    experiment: str = "ado"

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def folder(self) -> Path:
        """For what ado keeps on this machine: artifacts without a server, and runs that wait for one."""
        return self.database.parent if self.database else Path.cwd() / "mlruns"

    def __str__(self) -> str:
        """With no password in it."""
        return str(self.database) if self.database else re.sub(r"(://[^:/@]*):[^/]*@", r"\1:***@", self.uri)


def locate() -> Location:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or _SQLITE + "mlruns/mlflow.db"
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "ado"
    if uri.startswith(_SQLITE):
        database = Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).resolve()
        return Location(sqlite_uri(database), database, experiment)
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):
        raise InputError(
            f"MLFLOW_TRACKING_URI={uri} is a file store, which MLflow has retired; "
            "use sqlite:///FOLDER/mlflow.db or a server's address"
        )
    return Location(uri, None, experiment)


def sqlite_uri(database: Path) -> str:
    # Only what a URL cannot hold is quoted, because MLflow creates the folder that the raw text names.
    return _SQLITE + re.sub(r"[?]|%(?=[0-9a-fA-F]{2})", lambda found: quote(found[0]), str(database))

"""Where the store is, and where its runs wait. Nothing here imports MLflow."""

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from ado.system.errors import InputError
from ado.system.files import cache_dir, digest

_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class StoreLocation:
    uri: str
    database: Path | None  # where the store is a SQLite file, which has its artifacts beside it
    experiment: str = "ado"

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def folder(self) -> Path:
        """For what ado keeps on this machine: artifacts without a server, and a launcher's files."""
        return self.database.parent if self.database else Path.cwd() / "mlruns"

    @property
    def key(self) -> str:
        return digest(f"{self.uri} {self.experiment}")[:16]

    def outboxes(self, home: "StoreLocation | None" = None) -> list[Path]:
        """In order of preference. With `home`, this is where that store lay before it moved."""
        names = [digest(self.experiment)[:16], self.key] if self.database else []
        places = [(home or self).folder / "pending" / name for name in names]
        with suppress(OSError):
            places.append(cache_dir("pending") / self.key)
        shared = dict.fromkeys((tempfile.gettempdir(), "/dev/shm"))
        return places + [Path(folder, f"ado-pending-{os.getuid()}-{self.key}") for folder in shared]

    def __str__(self) -> str:
        """With no password in it."""
        return str(self.database) if self.database else re.sub(r"(://[^:/@]*):[^/]*@", r"\1:***@", self.uri)


def locate() -> StoreLocation:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or _SQLITE + "mlruns/mlflow.db"
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "ado"
    if uri.startswith(_SQLITE):
        database = Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).resolve()
        return sqlite_location(database, experiment)
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):
        raise InputError(
            f"MLFLOW_TRACKING_URI={uri} is a file store, which MLflow has retired; "
            "use sqlite:///FOLDER/mlflow.db or a server's address"
        )
    return StoreLocation(uri, None, experiment)


def sqlite_location(database: Path, experiment: str = "ado") -> StoreLocation:
    # Only what a URL cannot hold is quoted, because MLflow creates the folder that the raw text names.
    path = re.sub(r"[?]|%(?=[0-9a-fA-F]{2})", lambda found: quote(found[0]), str(database))
    return StoreLocation(_SQLITE + path, database, experiment)

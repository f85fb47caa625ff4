"""Where the store is and where its runs wait, also after its folder is moved or copied.

MLflow has no call that changes where artifacts lie, so that is SQL on its tables, and pyproject.toml allows
only the versions of MLflow that the tests have run on.
"""

import logging
import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote

from ado.system.errors import InputError
from ado.system.files import cache_dir, digest, file_lock, replacing

_SQLITE = "sqlite:///"

log = logging.getLogger(__name__)

# Marks an experiment whose artifacts ado put beside the database, so that they move with it.
BESIDE_TAG = "ado.artifacts_beside"
# Starts the tags that hold where those lay before, since runs may still wait for that place.
MOVED_TAG = "ado.moved_from."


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


def prepare_database(database: Path) -> None:
    """MLflow builds its tables in place: a second process or a kill at that moment ruins the file."""
    database.parent.mkdir(parents=True, exist_ok=True)
    if not _exists(database):
        with file_lock(database.with_name(f".{database.name}.lock"), "the new store"):
            if not _exists(database):
                _create(database)
    _follow_move(database)


def _exists(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def _create(database: Path) -> None:
    with replacing(database) as draft:
        shutil.copyfile(_empty_database(), draft)
        with closing(sqlite3.connect(draft)) as connection, connection:
            default = (database.parent / "artifacts" / "default").as_uri()
            connection.execute("UPDATE experiments SET artifact_location = ?", (default,))


def _empty_database() -> Path:
    """Running MLflow's migrations takes seconds, so it is done once for each of its versions."""
    template = cache_dir("stores") / f"mlflow-{version('mlflow')}.db"
    with file_lock(template.with_suffix(".lock"), "the new store"):
        if not template.exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            log.info("creating the store")
            with replacing(template) as draft:
                SqlAlchemyStore(sqlite_location(draft).uri, template.parent.as_uri()).engine.dispose()
    return template


def _follow_move(database: Path) -> None:
    """MLflow stores absolute artifact paths. After a move, they would still lead to the old place."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        rows = connection.execute(
            "SELECT experiment_id, artifact_location, value FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            (BESIDE_TAG,),
        ).fetchall()
        for experiment, old, relative in rows:
            new = (database.parent / relative).as_uri()
            if new != old and os.access(database, os.W_OK):
                values = {"id": experiment, "old": old, "new": new, "tag": MOVED_TAG + digest(old)[:16]}
                connection.execute(
                    "REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (:tag, :old, :id)",
                    values,
                )
                connection.execute(
                    "UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id", values
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
                    "WHERE experiment_id = :id AND substr(artifact_uri, 1, length(:old) + 1) = :old || '/'",
                    values,
                )

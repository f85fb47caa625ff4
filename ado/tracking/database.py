"""Create a SQLite store safely, and keep it working after its folder is moved or copied."""

import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from ado.system.cache import cache_dir
from ado.system.locks import file_lock
from ado.tracking.location import sqlite_uri

log = logging.getLogger(__name__)

# Marks an experiment whose artifacts ado put beside the database, so that they move with it.
BESIDE_TAG = "ado.artifacts_beside"


def prepare(database: Path) -> None:
    """MLflow builds its tables in place: a second process or a kill at that moment ruins the file."""
    database.parent.mkdir(parents=True, exist_ok=True)
    if not _exists(database):
        with file_lock(database.with_name(f".{database.name}.lock"), "the new store"):
            if not _exists(database):
                draft = database.with_name(f".{database.name}.new")
                shutil.copyfile(_empty_database(), draft)
                with closing(sqlite3.connect(draft)) as connection, connection:
                    default = str(database.parent / "artifacts" / "default")
                    connection.execute("UPDATE experiments SET artifact_location = ?", (default,))
                draft.replace(database)
    _follow_move(database)


def _exists(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def _empty_database() -> Path:
    """Running MLflow's migrations takes seconds, so it is done once for each of its versions."""
    template = cache_dir("stores") / f"mlflow-{version('mlflow')}.db"
    with file_lock(template.with_suffix(".lock"), "the new store"):
        if not template.exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            log.info("creating the store")
            with tempfile.TemporaryDirectory(dir=template.parent) as folder:
                draft = Path(folder, "mlflow.db")
                SqlAlchemyStore(sqlite_uri(draft), folder).engine.dispose()
                draft.replace(template)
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
                values = {"id": experiment, "old": old, "new": new}
                connection.execute(
                    "UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id", values
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
                    "WHERE experiment_id = :id AND substr(artifact_uri, 1, length(:old) + 1) = :old || '/'",
                    values,
                )

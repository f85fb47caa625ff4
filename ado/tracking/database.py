"""Create a SQLite store safely, and keep it working after its folder is moved or copied.

MLflow has no call that changes where artifacts lie, so this is SQL on its tables. That is why pyproject.toml
allows only the versions of MLflow that the tests have run on.
"""

import logging
import os
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from ado.system.files import cache_dir, digest, file_lock, replacing
from ado.tracking.location import sqlite_location

log = logging.getLogger(__name__)

# Marks an experiment whose artifacts ado put beside the database, so that they move with it.
BESIDE_TAG = "ado.artifacts_beside"
# Starts the tags that hold where those lay before, since runs may still wait for that place.
MOVED_TAG = "ado.moved_from."


def prepare(database: Path) -> None:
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

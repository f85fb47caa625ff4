"""Log finished runs, alone, under a parent or as iterations, without ever losing one."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ado.loop import iterations
from ado.loop.bench import Bench
from ado.model.record import AuditRecord, Group, RunRecord
from ado.report.roofline import roofline_png
from ado.system.errors import InputError
from ado.system.locks import host_lock
from ado.tracking import pending
from ado.tracking.files import Files
from ado.tracking.location import StoreError, locate
from ado.tracking.store import Store, audit_key

log = logging.getLogger(__name__)

_RETRY_S = 30


class Logbook:
    """The store as commands use it. Opening it tidies up after commands that died or could not log."""

    def __init__(self, bench: Bench | None = None, command: str | None = None) -> None:
        self.location = locate()
        self.bench = bench or Bench()
        self.command = command
        self._store: Store | None = None
        self._failure: tuple[float, StoreError] | None = None
        self._caught_up: dict[str, str] = {}
        self._groups: dict[str, Group] = {}

    @property
    def store(self) -> Store:
        """Raises `StoreError` while the store cannot be used."""
        if self._failure and time.monotonic() < self._failure[0] + _RETRY_S:
            raise self._failure[1]
        if self._store is None or self._failure:
            self._failure = None
            with self._noting_failure():
                self._store = Store(self.location)
                self._catch_up()
                self._store.mark_orphans()
        return self._store

    @property
    def is_empty(self) -> bool:
        """Whether there is no store yet. Reading should not create one."""
        database = self.location.database
        return database is not None and not database.exists() and not pending.any_waiting(self.location)

    def existing_store(self) -> Store:
        if self.is_empty:
            raise InputError(
                f"there is no store at {self.location}; run ado where mlruns/ is, or set MLFLOW_TRACKING_URI"
            )
        return self.store

    def begin(
        self, record: RunRecord, parent_id: str | None = None, audit: AuditRecord | None = None
    ) -> None:
        """Open the run before it is measured. If the store is down, it is measured all the same."""
        with suppress(StoreError), self._noting_failure():
            audit_id = audit.run_id if audit else None
            self.store.begin(record, self._parent(parent_id) or audit_id, audit_id)

    def add(
        self,
        record: RunRecord,
        files: Files | None = None,
        audit: str | None = None,
        parent_id: str | None = None,
        force: bool = False,
        plots: bool = True,
    ) -> RunRecord:
        """Log a finished run. With `audit`, it is judged as that audit's next iteration.

        If the store fails, the run is kept on disk for the next command, and may have no `run_id` yet.
        """
        files = {**(_roofline(record) if plots and audit is None else {}), **(files or {})}
        try:
            with self._noting_failure():
                if self.store and not record.run_id:
                    record.run_id = self._caught_up.get(pending.identity(record), "")
                self._log(record, files, audit, self._parent(parent_id), force)
        except StoreError as error:
            entry = pending.Pending(record=record, audit=audit, parent=self._groups.get(parent_id or ""))
            entry.parent_id = parent_id
            if place := pending.keep(self.location, entry, files):
                log.warning("%s. The run is kept in %s, and the next ado command will log it", error, place)
        return record

    @contextmanager
    def group(self, name: str, kind: str, key: str | None = None, resume: bool = False) -> Iterator[str]:
        """A parent run, open for the time of the block. With `resume`, the last one with this key."""
        group = Group(kind=kind, name=name, key=key or uuid.uuid4().hex, command=self.command)
        with suppress(StoreError), self._noting_failure():
            group = (self.store.find_group(kind, group.key) if resume else None) or group
            self.store.open_group(group)
        # While the store is down, a stand-in id names the parent.
        handle = group.run_id or f"pending-{uuid.uuid4().hex}"
        self._groups[handle] = group
        with self.closing(group):
            yield handle

    @contextmanager
    def closing(self, group: Group) -> Iterator[None]:
        status = "FAILED"
        try:
            yield
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with suppress(StoreError):
                if group.run_id:
                    self.store.client.set_status(group.run_id, status)

    def run_id_of(self, handle: str) -> str:
        """The id of a parent from `group`, or an empty string while the store is down."""
        return self._groups[handle].run_id

    def open_audit(self, name: str) -> AuditRecord:
        """The audit of this name, created if there is none."""
        with self._holding(name):
            return self._audit(name)

    def new_audit(self, name: str | None, stem: str) -> Group:
        """An audit that is open and empty. With no name, it is the first free one of stem-1, stem-2, ..."""
        with host_lock(f"audit names {audit_key(self.location.uri)[:12]}"):
            if name is None:
                taken = {run.data.tags["ado.name"] for run in self.store.audits()}
                name = next(f"{stem}-{n}" for n in range(1, len(taken) + 2) if f"{stem}-{n}" not in taken)
            elif self.store.find_group("audit", audit_key(name)):
                raise InputError(
                    f"audit {name} exists; choose another name, or add to it with `ado run audit=NAME`"
                )
            group = Group(kind="audit", name=name, key=audit_key(name), command=self.command)
            self.store.open_group(group)
        return group

    def _log(
        self, record: RunRecord, files: Files, name: str | None, parent_id: str | None, force: bool
    ) -> None:
        if name is None:
            self.store.finish(record, files, parent_id)
            return
        with self._holding(name):
            audit = self._audit(name)
            # A sweep's winner is logged already, and so is a run whose logging broke off.
            audit.iterations = [run for run in audit.iterations if run.run_id != record.run_id]
            audit.others = [run for run in audit.others if run.run_id != record.run_id]
            if not force:
                iterations.require_same_setting(audit, record)
            record.audit = name
            if record.status in ("skipped", "killed") or (record.yardstick and audit.iterations):
                made = _roofline(record)
                audit.others.append(record)
            else:
                made = iterations.link(self.store, self.bench, audit, record, files)
                audit.iterations.append(record)
                audit.stop_reason = None
            self.store.finish(record, {**files, **made}, parent_id or audit.run_id, audit.run_id)
            iterations.publish(self.store, audit)

    def _audit(self, name: str) -> AuditRecord:
        if found := self.store.find_audit(name):
            return found
        group = self.new_audit(name, "")
        self.store.client.set_status(group.run_id, "FINISHED")
        return AuditRecord(name=name, run_id=group.run_id, command=group.command)

    @contextmanager
    def _holding(self, audit: str) -> Iterator[None]:
        """Two processes that add to one audit would otherwise take the same number."""
        with host_lock(f"audit {audit_key(self.store.location.uri + audit)[:12]}"):
            yield

    def _parent(self, handle: str | None) -> str | None:
        group = self._groups.get(handle or "")
        return self._created(group) if group else handle

    def _created(self, group: Group) -> str:
        """A parent that could not be created in its time is created by the first child that gets through."""
        if not group.run_id and (found := self.store.find_group(group.kind, group.key)):
            group.run_id = found.run_id
        elif not group.run_id:
            self.store.open_group(group)
            self.store.client.set_status(group.run_id, "FINISHED")
        return group.run_id

    def _catch_up(self) -> None:
        for entry in pending.waiting(self.location):
            parent_id = self._created(entry.parent) if entry.parent else entry.parent_id
            self._log(entry.record, entry.contents(), entry.audit, parent_id, force=True)
            self._caught_up[pending.identity(entry.record)] = entry.record.run_id
            log.info("logged run %s, which had been waiting for the store", entry.record.run_id)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """A store that failed is left alone for a while, so that a sweep does not wait at every point."""
        try:
            yield
        except StoreError as error:
            self._failure = self._failure or (time.monotonic(), error)
            raise


def _roofline(record: RunRecord) -> dict[str, bytes]:
    picture = roofline_png([record])
    return {"roofline.png": picture} if picture else {}

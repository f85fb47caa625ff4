"""`ado profile`: nsys on a whole program, then ncu on the kernels that matter."""

import logging
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ado.importing.files import join_audit
from ado.importing.ncu import runs_of
from ado.model.kernel_names import short_name
from ado.model.profile import Finding
from ado.model.reader import Imported, ImportOptions
from ado.model.record import RunRecord
from ado.model.settings import NcuSettings
from ado.ncu.driver import NcuError, Selection, find_ncu
from ado.system.errors import InputError
from ado.system.text import storable
from ado.system.userfile import UserFile
from ado.timeline.breakdown import Phases
from ado.timeline.diagnosis import TOO_SMALL
from ado.timeline.nsys import find_nsys
from ado.timeline.nsys_database import read_database, read_symbols
from ado.timeline.priorities import busy_but_far_from_roofs, choose_targets, rank_actions
from ado.timeline.run import action_rows, phases_of, timeline_run
from ado.tracking.publisher import Publisher

log = logging.getLogger(__name__)

ACTIONS = "What to do first"


@dataclass(frozen=True)
class Plan:
    command: Sequence[str]
    options: ImportOptions = field(default_factory=ImportOptions)
    top: int = 3
    launches: int = 3
    nsys: str | None = None
    nsys_flags: Sequence[str] = ()
    ncu: NcuSettings = field(default_factory=NcuSettings)
    audit: str | None = None
    note: str | None = None
    force: bool = False


@dataclass
class Profiled:
    timeline: RunRecord
    kernels: list[RunRecord]
    actions: list[Finding]  # by their gain for the whole run


def profile(plan: Plan) -> Profiled:
    program = shutil.which(plan.command[0])
    if program is None:
        raise InputError(f"there is no program '{plan.command[0]}'")
    nsys = find_nsys(plan.nsys)
    # The report holds the program's environment variables, so it lives only in a private folder.
    with tempfile.TemporaryDirectory(prefix="ado-nsys-") as name:
        log.info("running %s under nsys %s", shlex.join(plan.command), nsys.version)
        command = [str(Path(program).absolute()), *plan.command[1:]]
        report, status = nsys.profile(command, Path(name), plan.nsys_flags)
        file = UserFile(report)
        database = nsys.export(report, file)
        phases, timeline = _timeline(plan, database, file)
        if plan.options.keep_report:
            timeline.files[f"report/{report.name}"] = report
        kernels: dict[str, list[Imported]] = {}
        try:
            if status is None:
                timeline.record.profile.warnings.append("The recording was interrupted, so ncu was not run.")
            elif status:
                timeline.record.status = "failed"
                timeline.record.error = f"the program ended with status {status}"
            elif plan.top and phases.steady.kernels:
                _profile_kernels(plan, phases, read_symbols(database, file), timeline.record, kernels)
        finally:
            # What was measured before a Ctrl-C is kept.
            outcome = _conclude(plan, phases, timeline, kernels)
    return outcome


def _timeline(plan: Plan, database: Path, file: UserFile) -> tuple[Phases, Imported]:
    timeline, options = read_database(database, file), plan.options
    try:
        phases = phases_of(timeline, options)
    except InputError as error:
        # The program may have run for an hour, which a misspelt range should not throw away.
        timeline.warnings.append(f"The whole trace was analysed, because {error}.")
        options = ImportOptions()
        phases = phases_of(timeline, options)
    scripts = [word for word in plan.command[1:] if word.endswith(".py")]
    run = timeline_run(phases, "nsys", storable(Path((scripts or plan.command)[0]).name), options)
    run.record.hypothesis = plan.note
    run.record.profile.notes.append(f"Command: {storable(shlex.join(plan.command))}")
    return phases, run


def _profile_kernels(
    plan: Plan,
    phases: Phases,
    symbols: Mapping[str, str],
    timeline: RunRecord,
    found: dict[str, list[Imported]],
) -> None:
    """Add to `found` as it goes. The timeline stands without ncu, so a failure is a warning."""
    targets = choose_targets(phases, plan.top)
    if not targets:
        timeline.profile.notes.append(
            f"ncu was not run: no kernel but NCCL's takes {TOO_SMALL:.0%} of the time."
        )
    archs = {gpu.gpu.arch for gpu in phases.steady.working}
    arch = archs.pop() if len(archs) == 1 else None
    for number, target in enumerate(targets, 1):
        name = target.kernel.name
        select = Selection([symbols.get(name, name)], plan.launches, target.skip)
        try:
            ncu = find_ncu(plan.ncu.path)
            log.info("[%d/%d] running it again under ncu, for %s", number, len(targets), short_name(name))
            capture = ncu.profile(plan.command, plan.ncu, arch=arch, select=select)
        except NcuError as error:
            timeline.profile.warnings.append(f"No ncu profile of {short_name(name)}: {error}")
            if error.permanent:
                return
            continue
        runs = runs_of(capture.report_data, timeline.variant)
        found[name] = sorted(runs, key=lambda run: -(run.record.profile.metrics.get("profile.total_us") or 0))
        if plan.options.keep_report:
            found[name][0].files["report/profile.ncu-rep"] = capture.report


def _conclude(
    plan: Plan, phases: Phases, timeline: Imported, kernels: Mapping[str, list[Imported]]
) -> Profiled:
    record = timeline.record
    longest = {name: runs[0].record for name, runs in kernels.items()}
    actions = rank_actions(phases, record.diagnosis, {name: run.diagnosis for name, run in longest.items()})
    if remark := busy_but_far_from_roofs(phases, {name: run.profile for name, run in longest.items()}):
        record.diagnosis.summary += f" {remark}"
    if actions:
        record.profile.details["tables"][ACTIONS] = action_rows(actions)
    children = [run for runs in kernels.values() for run in runs]
    with closing(Publisher()) as publisher:
        try:
            if plan.audit:
                join_audit(publisher, plan.audit, [record], plan.force)
        except InputError as error:
            log.warning("%s; the run is logged outside the audit", error)
        publisher.save(record, timeline.files)
        for run in children:
            run.record.parent_id = record.uid
            publisher.save(run.record, run.files)
    return Profiled(record, [run.record for run in children], actions)

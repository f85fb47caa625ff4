"""Make a run the next iteration of an audit: link it, judge it, and draw what changed."""

from ado.analysis.comparison import unlike_setting
from ado.analysis.verdict import DECISIONS
from ado.loop.bench import Bench
from ado.loop.rematch import judge
from ado.model.record import AuditRecord, RunRecord
from ado.report import markdown, notes, tables
from ado.report.before_after import before_after_png
from ado.report.diff import CONFIG, SOURCES, source_diff
from ado.report.roofline import roofline_png
from ado.system.errors import InputError
from ado.tracking.files import Files
from ado.tracking.layout import NOTE
from ado.tracking.store import Store


def require_same_setting(audit: AuditRecord, record: RunRecord) -> None:
    """An audit's first iteration fixes what its times mean."""
    for first in audit.iterations[:1]:
        unlike = [f"runner ({first.runner} and {record.runner})"] if first.runner != record.runner else []
        if unlike := unlike + unlike_setting(first, record):
            raise InputError(
                f"audit {audit.name} and this run differ in {' and in '.join(unlike)}; "
                "start another audit, or use --force"
            )


def link(store: Store, bench: Bench, audit: AuditRecord, record: RunRecord, files: Files) -> dict[str, bytes]:
    """Fill in the record's place and decision, and return its new artifacts."""
    previous, best = audit.iterations[-1] if audit.iterations else None, audit.best
    record.iteration = (previous.iteration or 0) + 1 if previous else 0
    record.previous_run_id = previous.run_id if previous else None
    record.baseline_run_id = best.run_id if best else None
    if record.status != "ok":
        record.decision = "rejected"
    elif best is None:
        record.decision = "baseline"
    else:
        # Whether the two may be compared was settled before anything was measured.
        record.comparison = record.comparison or judge(best, record, bench, force=True)
        record.decision = DECISIONS[record.comparison.verdict]
    made = {"roofline.png": roofline_png([*audit.iterations, record]) if record.status == "ok" else None}
    if best and record.comparison:
        made["before_after.png"] = before_after_png(best, record, record.comparison)
        text = "\n\n".join(markdown.table(table) for table in tables.change_tables(record.comparison))
        made["before_after.md"] = text.encode()
    if best:
        code = [path for path in best.artifacts if path == CONFIG or path.startswith(SOURCES)]
        before = {path: content for path in code if (content := store.read(best.run_id, path)) is not None}
        after = {path: content for path, content in files.items() if isinstance(content, bytes)}
        if diff := source_diff(before, after):
            # MLflow previews Markdown, and not a .diff file.
            made |= {"source.diff": diff.encode(), "diff.md": markdown.fenced(diff, "diff").encode()}
    return {path: content for path, content in made.items() if content}


def publish(store: Store, audit: AuditRecord) -> None:
    """Bring the audit's parent run up to date: it is what `ado history` lists and the UI opens."""
    best = audit.best
    yardsticks = [run for run in audit.others if run.yardstick]
    path = [*(run for run in audit.iterations if run is not best), *yardsticks, *filter(None, [best])]
    picture = roofline_png(path, f"Audit {audit.name}")
    files = {"roofline.png": picture} if picture else {}
    tags = {
        NOTE: notes.audit_note(audit, files, store.links),
        "ado.iterations": str(len(audit.iterations)),
        "ado.stop_reason": audit.stop_reason or "",
    }
    for first in audit.iterations[:1]:
        tags |= {f"ado.{name}": getattr(first, name) for name in ("kernel", "runner", "device")}
    if best:
        tags |= {
            "ado.best": best.label,
            "ado.best_run_id": best.run_id,
            "ado.best_time": tables.describe_time(best),
        }
        tags["ado.total_speedup"] = str(tables.total_speedup(audit, best) or "")
    store.describe_group(audit.run_id, files, tags)

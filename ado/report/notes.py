"""The notes that MLflow's UI shows at the top of a run."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ado.model.record import AuditRecord, RunRecord
from ado.report import markdown, ranking, story, tables
from ado.report.markdown import escape
from ado.system.units import format_size

VIEW = "ado"  # the saved view of the runs table
_WORKFLOW = "workflowType=machine_learning"  # or the UI opens in its GenAI view, which shows no runs
_LIMIT = 7900  # MLflow cuts a note at 8,000 characters


@dataclass(frozen=True)
class Links:
    """Addresses inside MLflow's UI. They are relative, so they hold on any host and port."""

    experiment_id: str

    def runs(self) -> str:
        return f"#/experiments/{self.experiment_id}/runs?{_WORKFLOW}&viewStateShareKey={VIEW}"

    def run(self, run_id: str) -> str:
        return f"#/experiments/{self.experiment_id}/runs/{run_id}?{_WORKFLOW}"

    def artifact(self, run_id: str, path: str) -> str:
        return f"#/experiments/{self.experiment_id}/runs/{run_id}/artifacts/{quote(path)}"

    def image(self, run_id: str, path: str) -> str:
        return f"get-artifact?path={quote(path)}&run_uuid={run_id}"

    def compare(self, run_ids: Sequence[str]) -> str:
        runs, experiments = (quote(json.dumps(ids)) for ids in (list(run_ids), [self.experiment_id]))
        return f"#/compare-runs?runs={runs}&experiments={experiments}"

    def adopt(self, note: str, resolve: Callable[[str], str | None]) -> str:
        """A note that was written for another store, or for none, with its links led into this one."""

        def relink(found: re.Match[str]) -> str:
            label, address, theirs = found.groups()
            ours = resolve(theirs) or theirs
            return (f"[{ours[:8]}" if label else "") + f"]({address}{ours}"

        note = re.sub(r"\]\(#/experiments/\w+/", f"](#/experiments/{self.experiment_id}/", note)
        return re.sub(r"(\[[0-9a-f]{8})?\]\(([^)]*?[/=])([0-9a-f]{32})", relink, note)


def run_note(run: RunRecord, links: Links) -> str:
    what = " ".join(
        filter(None, (run.title[:200], format_size(tables.fixed_params(run)), story.setting(run)))
    )
    parts = [f"{escape(what)}: **{escape(tables.outcome(run)[:1000])}**", _navigation(run, links)]
    parts += [f"**{name}** {escape(text[:1500])}" for name, text in _story(run) if text]
    parts += _images(run.run_id, sorted(run.artifacts, key=lambda path: path != "roofline.png"), links)
    if run.comparison:
        parts += [markdown.table(table) for table in tables.change_tables(run.comparison)]
    if run.diagnosis.summary:
        parts.append(f"**Diagnosis.** {escape(story.bound(run))}")
    for finding in run.diagnosis.findings[: story.TOP_FINDINGS]:
        heading = escape(story.finding_heading(finding))
        parts.append(f"- **{heading}.** {escape(finding.evidence)} *Fix:* {escape(finding.fix)}")
    if run.comparison is None:
        parts.append(markdown.table(tables.metrics_table(run)))
    profile = run.profile
    parts += [f"**Caution.** {escape(text)}" for text in profile.warnings + profile.disturbances]
    parts += [markdown.table(table) for table in tables.detail_tables(run)]
    return _fit([*parts, *map(escape, profile.notes)])


def audit_note(audit: AuditRecord, pictures: Iterable[str], links: Links) -> str:
    parts = [
        f"{escape(first.kernel[:200])} {escape(story.setting(first))}." for first in audit.iterations[:1]
    ]
    parts.append(
        " ".join([f"**{escape(story.audit_summary(audit))}**", *map(escape, story.yardstick_lines(audit))])
    )
    if audit.stop_reason:
        parts.append(f"**Stopped.** {escape(audit.stop_reason)}")
    parts += _images(audit.run_id, pictures, links)
    table = tables.audit_table(audit)
    table.rows, table.run_ids = table.rows[-20:], table.run_ids[-20:]
    parts.append(markdown.table(table, links.run))
    if len(audit.iterations) > 1:
        parts.append(f"[Compare in MLflow]({links.compare([run.run_id for run in audit.iterations[-10:]])})")
    for run in audit.iterations[-20:]:
        told = " ".join(filter(None, (run.reason, run.hypothesis, run.error)))
        parts.append(
            f"- [{escape(run.label[:100])}]({links.run(run.run_id)}), {run.decision}. {escape(told[:400])}"
        )
    parts += [f"- {escape(f'{run.variant}, {run.status}: {run.error}')}" for run in audit.others if run.error]
    return _fit(parts)


def sweep_note(run_id: str, runs: Sequence[RunRecord], pictures: Iterable[str]) -> str:
    """For `Links.adopt`, since there may be no store yet."""
    links = Links("0")
    good = sum(run.status == "ok" for run in runs)
    parts = [f"{len(runs)} runs, {good} ok. [The whole ranking]({links.artifact(run_id, 'ranking.csv')})"]
    parts += _images(run_id, pictures, links)
    for table in ranking.sweep_tables(runs):
        table.rows, table.run_ids = table.rows[:10], table.run_ids[:10]
        parts.append(markdown.table(table, links.run))
    parts += map(escape, ranking.caveats(runs))
    for run in (run for run in runs if run.is_failure):
        parts.append(
            f"- [{escape(run.variant)}]({links.run(run.run_id)}), {run.status}: {escape(run.error or '')}"
        )
    return _fit(parts)


def _story(run: RunRecord) -> list[tuple[str, str | None]]:
    told = [("Why.", run.reason), ("Hypothesis.", run.hypothesis)]
    if comparison := run.comparison:
        expectation = (run.side_step or comparison).expectation
        sentences = [
            *story.verdicts(run),
            *comparison.warnings,
            *([expectation.summary] if expectation else []),
        ]
        told.append((f"Outcome, {run.decision}." if run.decision else "Outcome.", " ".join(sentences)))
    return told


def _navigation(run: RunRecord, links: Links) -> str:
    targets = {}
    if run.audit_id:
        place = "Audit" if run.iteration is None else f"Iteration {run.iteration} of"
        targets[f"{place} {escape(run.audit or '')}"] = links.run(run.audit_id)
    if run.previous_run_id:
        targets["previous iteration"] = links.run(run.previous_run_id)
    if run.baseline_run_id:
        targets["best before it"] = links.run(run.baseline_run_id)
        targets["side by side"] = links.compare([run.baseline_run_id, run.run_id])
    if run.side_step and run.step_run_id:
        role = "the one to beat" if run.iteration is None else "the variant it changes"
        targets[role] = links.run(run.step_run_id)
    if run.reproduces:
        targets["the run it reproduces"] = links.run(run.reproduces)
    for path in run.artifacts:
        if "/" not in path and path.endswith((".png", ".html", ".txt", ".yaml", ".csv", "diff.md")):
            targets[escape(path)] = links.artifact(run.run_id, path)
    return " · ".join(f"[{text}]({address})" for text, address in targets.items())


def _images(run_id: str, paths: Iterable[str], links: Links) -> list[str]:
    return [f"![{escape(path)}]({links.image(run_id, path)})" for path in paths if path.endswith(".png")]


def _fit(parts: Iterable[str]) -> str:
    """Whole parts only, so that no link or table is cut in two."""
    note, left_out = "", False
    for part in filter(None, parts):
        if len(note) + len(part) > _LIMIT:
            left_out = True
        else:
            note += part + "\n\n"
    return note + ("*More is in the artifacts.*" if left_out else "")

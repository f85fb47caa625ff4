"""`ado history`."""

import argparse

from ado.cli.output import emit_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audit", nargs="?", help="with none, every audit is listed")


def execute(args: argparse.Namespace) -> int:
    from ado.loop.history import list_audits, read_audit
    from ado.report import terminal
    from ado.report.tables import Table
    from ado.system.units import format_speedup

    if args.audit is not None:
        audit = read_audit(args.audit)
        if args.json:
            runs, others = ([run.to_json() for run in group] for group in (audit.iterations, audit.others))
            head = {"audit": audit.name, "run_id": audit.run_id, "stop_reason": audit.stop_reason}
            emit_json({**head, "runs": runs, "others": others})
        else:
            terminal.show_audit(audit)
        return 0
    audits = list_audits()
    if args.json:
        emit_json({"audits": audits})
    elif not audits:
        terminal.say("No audits yet. Start one with `ado audit kernel=gemm`.")
    else:
        columns = [
            "audit",
            "started",
            "kernel",
            "runner",
            "device",
            "iterations",
            "best",
            "best_time",
            "speedup",
        ]
        for row in audits:
            row["speedup"] = row["speedup"] and format_speedup(row["speedup"])
            row["started"] = row["started"][:16].replace("T", " ") + " UTC"
        rows = [[str(row[column] or "") for column in columns] for row in audits]
        terminal.show_table(Table("", [column.replace("_", " ") for column in columns], rows))
    return 0

"""How a folder of reports has developed."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path

from difftwin.ir.errors import InputError

from .data import Report
from .plots import Plot
from .storage import load_report
from .view import Table, verdict


def load_history(folder: Path) -> tuple[list[tuple[str, Report]], list[str]]:
    """The reports below a folder by name, oldest first, and a message for each JSON file that is not one."""
    reports, messages = [], []
    for path in sorted(folder.rglob("*.json")):
        try:
            reports.append((str(path.relative_to(folder)).removesuffix("/report.json"), load_report(path)))
        except InputError as error:
            messages.append(str(error))
    if not reports:
        raise InputError("\n".join(["holds no difftwin report", *messages]), str(folder))
    return sorted(reports, key=lambda named: named[1].created), messages


def history_table(reports: Sequence[tuple[str, Report]]) -> Table:
    rows = [[name, r.created[:19], verdict(r)[0], f"{r.compared:,}", str(len(r.failures))] for name, r in reports]
    return Table("History", ["report", "made (UTC)", "verdict", "cases", "failures"], rows, 3)


def history_plots(reports: Sequence[tuple[str, Report]]) -> list[Plot]:
    """For each job, the geometric mean over its workloads of the time and the work for each unit of size."""
    days = [report.created[5:16].replace("T", " ") for _, report in reports]
    plots: dict[tuple[str, str], Plot] = {}
    for k, (_, report) in enumerate(reports):
        figures: dict[tuple[str, str, str], list[float]] = {}
        for each in report.measurements:
            seconds = statistics.median(each.seconds) if each.seconds else 0
            per_unit = seconds if report.command == "run" else seconds / max(each.size, 1)
            for kind, figure in (("seconds", per_unit), ("steps", (each.work or 0) / max(each.size, 1))):
                if figure > 0:
                    figures.setdefault((each.job, kind, each.side), []).append(figure)
        for (job, kind, side), found in figures.items():
            plot = plots.setdefault((job, kind), Plot(job, "report", f"{kind} for each unit of size", x_ticks=days))
            plot.add(side, k, statistics.geometric_mean(found))
    return list(plots.values())

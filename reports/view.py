"""What every rendering says: the verdict and the tables. All text here is raw, and each rendering escapes it."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from .data import Failure, Measurement, Report, Row
from .text import byte_count, counted, duration, ratio


@dataclass
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold figures, and are aligned to the right."""


def verdict(report: Report) -> tuple[str, str]:
    """A word, and a sentence."""
    early = " The run was interrupted." if report.interrupted else ""
    if report.command == "faults":
        caught = len(report.faults) - len(report.missed_faults)
        sentence = f"{caught} of {counted(len(report.faults), 'planted fault')} were caught with every seed."
        return "FAILED" if report.missed_faults else "PASSED", sentence + early
    if report.command == "bench" and report.failures:
        faults = " and ".join("is slower" if each.outcome == "slower" else "answers less" for each in report.failures)
        return "FAILED", f"The new build {faults} than the old.{early}"
    if report.exit_status == 1:
        failed = sum(row.failed for row in report.rows)
        cases = f", in {failed:,} of {counted(report.compared, 'case')}" if failed else ""
        return (
            "FAILED",
            f"{report.implementation} has {counted(len(report.failures), 'distinct failure')}{cases}.{early}",
        )
    if report.command == "bench":
        missed = sum(not target.met for target in report.targets)
        goals = f" {len(report.targets) - missed} of {counted(len(report.targets), 'target')} met." * bool(
            report.targets
        )
        return "MEASURED", f"{counted(len(report.measurements), 'measurement')}.{goals}{early}"
    known = sum(row.outcomes.get("known", 0) for row in report.rows)
    apart = f", apart from {counted(known, 'known failure')}" if known else ""
    agreed = f"{report.implementation} agrees with the reference on {counted(report.compared, 'case')}{apart}."
    sentence = agreed if report.compared else "Nothing was compared."
    if report.unreadable:
        sentence += f" {counted(len(report.unreadable), 'input')} could not be read."
    return "INCOMPLETE" if report.exit_status or report.interrupted else "PASSED", sentence + early


def _result_row(row: Row) -> list[str]:
    ours, theirs = row.reference, row.tested
    work = [f"{effort.work.total:,}" if effort.work.total else "-" for effort in (ours, theirs)]
    times = [duration(ours.seconds), duration(theirs.seconds), ratio(ours.seconds, theirs.seconds)]
    return [row.task, row.source, f"{row.compared:,}", f"{row.failed:,}", *times, *work]


def _measurement_tables(report: Report) -> list[Table]:
    groups: dict[str, dict[tuple[str, str], dict[str, Measurement]]] = {}
    for each in report.measurements if report.command == "bench" else ():
        groups.setdefault(each.group, {}).setdefault((each.workload, each.job), {})[each.side] = each
    tables = []
    for title, cells in groups.items():
        rows = []
        for (workload, job), sides in cells.items():
            first = None
            for side, each in sides.items():
                seconds = statistics.median(each.seconds) if each.seconds else 0.0
                names = [workload, job] if first is None else ["", ""]
                first = seconds if first is None else first
                work, size = (
                    "-" if each.work is None else f"{each.work:,}",
                    byte_count(each.bytes) if each.bytes else "-",
                )
                rows.append([*names, side, duration(seconds), ratio(first, seconds), work, size])
        tables.append(Table(title, ["workload", "job", "side", "time", "speed", "work", "memory"], rows, 3))
    return tables


def _fault_table(report: Report) -> Table:
    rows = []
    for trial in report.faults:
        figures = ["-"] * 3
        if trial.examples:
            examples = f"{statistics.median(trial.examples):.0f} / {max(trial.examples):,}"
            size = f"{statistics.median(trial.sizes):.0f} / {max(trial.sizes)}"
            figures = [examples, f"{statistics.median(trial.seconds):.2f}", size]
        rows.append([trial.name, trial.task, f"{len(trial.examples)}/{trial.seeds}", *figures])
    headers = ["fault", "task", "caught", "examples (median / most)", "seconds", "shrunk size (median / most)"]
    return Table("Planted faults", headers, rows, 2)


def main_tables(report: Report) -> list[Table]:
    headers = ["task", "source", "cases", "failed", "ref. time", "tested time", "ratio", "ref. work", "tested work"]
    targets = [[target.goal, target.figure, "met" if target.met else "MISSED"] for target in report.targets]
    tables = [
        Table("Results", headers, [_result_row(row) for row in report.rows], 2),
        Table("Known failures", ["entry", "cases"], [[name, f"{count:,}"] for name, count in report.known.items()]),
        *_measurement_tables(report),
        Table("Targets", ["goal", "measured", ""], targets, 3),
        _fault_table(report),
    ]
    return [table for table in tables if table.rows]


def coverage_tables(report: Report) -> list[Table]:
    """What was skipped, and which keys were compared."""
    skipped = [[row.task, why, f"{count:,}"] for row in report.rows for why, count in row.skipped.items()]
    keys: dict[str, dict[str, int]] = {}
    for row in report.rows:
        keys.setdefault(row.task, {}).update(row.keys)
    tables = [
        Table("Skipped", ["task", "reason", "cases"], skipped, 2),
        Table(
            "Keys compared", ["task", "keys"], [[task, ", ".join(found) or "none"] for task, found in keys.items()], 2
        ),
    ]
    return [table for table in tables if table.rows]


def work_table(report: Report) -> Table:
    rows = [
        [
            row.task,
            row.source,
            side,
            *(f"{n:,}" for n in (w.visits, w.repeat_visits, w.peak_queue, w.steps, w.lanes_read)),
        ]
        for row in report.rows
        for side, w in (("reference", row.reference.work), ("tested", row.tested.work))
        if w.total
    ]
    headers = ["task", "source", "side", "visits", "already queued", "peak queue", "steps", "lanes read"]
    return Table("Counted work", headers, rows, 3)


def failure_title(failure: Failure) -> str:
    """A symptom that was boiled down from a message says less than the message, which is shown below."""
    if failure.name.replace("-", " ") == failure.outcome:
        return failure.outcome
    is_telling = failure.symptom not in failure.detail and (failure.outcome == "mismatch" or " " not in failure.symptom)
    return f"{failure.name} ({failure.outcome}{f': {failure.symptom}' * is_telling})"


def failure_facts(failure: Failure) -> str:
    if not failure.input:
        return ""
    noun = "instruction" if failure.suffix == ".hlo" else "lane"
    shrunk = f", shrunk from {failure.original_size:,}" if failure.size < failure.original_size else ""
    options = [f"{key}={value}".lower() for key, value in failure.request.items() if key != "hlo"]
    asked = f" Asked with {', '.join(options)}." if options and failure.suffix == ".hlo" else ""
    seen = counted(failure.occurrences, "time")
    return f"{counted(failure.size, noun)}{shrunk}. Seen {seen}; from {failure.origin}.{asked}"


def difference_table(failure: Failure) -> Table:
    rows = [[each.key, each.place, each.expected, each.found] for each in failure.differences]
    if more := failure.difference_count - len(rows):
        rows.append([f"and {more:,} more", "", "", ""])
    return Table("", ["key", "at", "reference", "tested"], rows, 4)


def provenance(report: Report) -> str:
    seeds = f"Seed {', '.join(map(str, report.seeds[:12]))}. " if report.seeds else ""
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    machine = ", ".join(f"{value} cores" if key == "cores" else value for key, value in report.machine.items())
    return f"{seeds}{duration(report.seconds)} on {machine}. {versions}."

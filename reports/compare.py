"""Did a change break or slow anything?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from .data import Report
from .slowdowns import Change, time_changes, work_changes
from .text import counted
from .view import failure_title

_EXPECTED_SIGHTINGS = 15
"""A trait is only missed if it should have been seen this often."""


def _failures(old: Report, new: Report) -> Iterator[Change]:
    before, after = ({failure.kind[:3]: failure for failure in report.failures} for report in (old, new))
    kinds = {failure.kind for failure in old.failures} | {(failure.task, failure.input) for failure in old.failures}
    for failure in new.failures:
        if failure.kind not in kinds and (failure.task, failure.input) not in kinds:
            needs = f", with {', '.join(failure.traits)}" if failure.traits else ""
            yield Change("new failure", failure_title(failure) + needs, True)
    tested = {row.task for row in new.rows if row.compared}
    for start, failure in before.items():
        if start not in after and failure.task in tested:
            yield Change("fixed failure", failure_title(failure))
    for message in new.unreadable:
        if message not in old.unreadable:
            yield Change("coverage lost", f"unreadable: {message}", True)
    caught = {trial.name for trial in old.faults if trial not in old.missed_faults}
    for trial in new.faults:
        if trial.name in caught and trial in new.missed_faults:
            yield Change("coverage lost", f"the planted fault {trial.name} is no longer always caught", True)


def _coverage(old: Report, new: Report) -> Iterator[Change]:
    for task in dict.fromkeys(row.task for row in old.rows if row.compared):
        was, now = ([row for row in report.rows if row.task == task] for report in (old, new))
        compared_before, compared = (sum(row.compared for row in rows) for rows in (was, now))
        if not compared:
            yield Change("coverage lost", f"{task} is no longer compared", True)
            continue
        shares = [
            1 - count / sum(row.cases for row in rows) for count, rows in ((compared_before, was), (compared, now))
        ]
        if (
            shares[1] > shares[0] + 0.05
            and (shares[1] - shares[0]) * sum(row.cases for row in now) >= _EXPECTED_SIGHTINGS
        ):
            yield Change(
                "coverage lost", f"{task}: {shares[1]:.0%} of cases are skipped, up from {shares[0]:.0%}", True
            )
        for field, verb, least in (("keys", "compared", 5), ("reach", "reached", _EXPECTED_SIGHTINGS)):
            expected: Counter[str] = Counter()
            for before, after in ((b, a) for b in was for a in now if a.source == b.source and b.compared):
                counts = getattr(before, field).items()
                expected.update(
                    {name: int(count * after.compared / before.compared) for name, count in counts if count >= least}
                )
            seen = {name for row in now for name in getattr(row, field)}
            if lost := sorted(name for name, count in expected.items() if count >= least and name not in seen):
                yield Change("coverage lost", f"{task}: no longer {verb}: {', '.join(lost)}", True)


def _measurements(old: Report, new: Report, gate_time: bool) -> Iterator[Change]:
    before, after = ({(m.group, m.workload, m.job, m.side): m for m in report.measurements} for report in (old, new))
    pairs = [(each, after[key]) for key, each in before.items() if key in after]
    if changed := [pair for pair in pairs if pair[0].inputs != pair[1].inputs]:
        yield Change("note", f"The inputs differ for {counted(len(changed), 'measurement')}, which were not compared.")
    if gone := [key for key in before if key not in after and old.command == new.command == "bench"]:
        yield Change(
            "coverage lost", f"{counted(len(gone), 'measurement')} gone, such as {', '.join(gone[0][1:])}", True
        )
    setups = [(report.machine, report.versions.get("python")) for report in (old, new)]
    if setups[0] != setups[1] and any(before.seconds for before, _ in pairs):
        yield Change(
            "note", "The reports come from different machines or Pythons, so a change in time is no regression."
        )
    pairs = [pair for pair in pairs if pair[0].inputs == pair[1].inputs]
    yield from work_changes(pairs)
    for change in time_changes(pairs, matched=new.command != "bench"):
        yield change._replace(is_regression=change.is_regression and gate_time and setups[0] == setups[1])


def baseline_of(report: Report) -> Report:
    """Only the counted work, which is the same on every machine. So the file changes only when the work does."""
    kept = [replace(each, seconds=[], yardstick=[], bytes=None) for each in report.measurements if each.work]
    return Report(
        report.format, report.version, report.command, implementation=report.implementation, measurements=kept
    )


def compare_reports(old: Report, new: Report, gate_time: bool = True) -> list[Change]:
    notes = []
    if old.implementation != new.implementation:
        notes.append(Change("note", f"The implementations differ: {old.implementation} and {new.implementation}."))
    if old.interrupted or new.interrupted:
        notes.append(Change("note", "One of the runs was interrupted."))
    changes = [*_failures(old, new), *_coverage(old, new), *_measurements(old, new, gate_time), *notes]
    return sorted(changes, key=lambda change: (not change.is_regression, change.kind == "note"))

"""Whether the same jobs on the same inputs took more work or more time.

A machine's speed wanders by a third and more, and no one way of allowing for that is reliable. So a change in time is
estimated in three ways, and the middle estimate counts: from the raw times, against the yardstick, and against the
other side, which ran the same inputs at the same moment.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from .data import Measurement
from .significance import mann_whitney, signed_rank

TIME_FACTOR = 1.1
P_VALUE = 0.002
LONE_TIME_FACTOR = 1.5
"""For one workload of many. A whole process can be lucky or unlucky with one by well over a tenth."""
WORK_FACTOR = 1.01
_LEAST_DOUBT, _DOUBT_FROM_DRIFT = 0.03, 0.15
"""A case that runs once, from cold caches, is timed less surely: the more so, the more the machine's speed changed."""

Pair = tuple[Measurement, Measurement]
"""Old and new."""
Logs = tuple[list[float], list[float]]
"""The logarithm of each old round's time, and of each new one's."""


class Change(NamedTuple):
    kind: str
    text: str
    is_regression: bool = False


class _Views(NamedTuple):
    raw: Logs
    by_yardstick: Logs
    by_other_side: Logs


class _Estimate(NamedTuple):
    change: float
    """A logarithm, as is the doubt."""
    p: float
    doubt: float = 0.0


def _logs(pair: Pair, old_units: Sequence[float], new_units: Sequence[float]) -> Logs:
    old, new = (
        [math.log(seconds) - math.log(unit) for seconds, unit in zip(each.seconds, units, strict=False)]
        for each, units in zip(pair, (old_units, new_units), strict=True)
    )
    return old, new


def _is_timed(pair: Pair) -> bool:
    """A program may report a time of 0, and a baseline has no times."""
    return all(
        each.seconds and each.yardstick and all(0 < time < math.inf for time in each.seconds + each.yardstick)
        for each in pair
    )


def _views(pair: Pair, other: Pair | None) -> _Views:
    old, new = pair
    by_yardstick = _logs(pair, old.yardstick, new.yardstick)
    return _Views(
        _logs(pair, [1.0] * len(old.seconds), [1.0] * len(new.seconds)),
        by_yardstick,
        _logs(pair, other[0].seconds, other[1].seconds) if other else by_yardstick,
    )


def _of_repeated_rounds(workloads: list[_Views]) -> _Estimate:
    """Noise only adds time, so of the raw times the least is best."""
    estimates = [
        fmean(min(new) - min(old) for (old, new), _, _ in workloads),
        fmean(median(new) - median(old) for _, (old, new), _ in workloads),
        fmean(median(new) - median(old) for _, _, (old, new) in workloads),
    ]
    old, new = ([*map(fmean, zip(*(views.by_yardstick[k] for views in workloads), strict=False))] for k in (0, 1))
    return _Estimate(median(estimates), mann_whitney(old, new))


def _of_matched_rounds(workloads: list[_Views]) -> _Estimate:
    """Each round has cases of its own, so it is held against the old round that had the same."""
    rounds = [
        in_each_view
        for views in workloads
        for in_each_view in zip(*([b - a for a, b in zip(*logs, strict=False)] for logs in views), strict=False)
    ]
    changes = [median(in_each_view) for in_each_view in rounds]
    drift = median(raw - steadied for raw, steadied, _ in rounds)
    return _Estimate(median(changes), signed_rank(changes), _LEAST_DOUBT + _DOUBT_FROM_DRIFT * abs(drift))


def _time_change(name: str, workloads: list[_Views], factor: float, matched: bool) -> list[Change]:
    """Only a change that is both large and significant counts."""
    change, p, doubt = (_of_matched_rounds if matched else _of_repeated_rounds)(workloads)
    if abs(change) <= math.log(factor) + doubt or p >= P_VALUE:
        return []
    times = math.exp(min(change, 700))
    return [Change("time up" if change > 0 else "time down", f"{name}: {times:.2f}x (p = {p:.1g})", change > 0)]


def work_changes(pairs: Sequence[Pair]) -> Iterator[Change]:
    for old, new in pairs:
        # A worklist's visits can be a small part of the work, and still be what a change broke.
        for unit, before, after in (("steps", old.work, new.work), ("visits", old.visits, new.visits)):
            if before and after and max(after / before, before / after) > WORK_FACTOR:
                text = f"{new.workload}, {new.job}, {new.side}: {before:,} to {after:,} {unit} ({after / before:.2f}x)"
                yield Change("work up" if after > before else "work down", text, after > before)
                if after > before:
                    break


def time_changes(pairs: Sequence[Pair], matched: bool = False) -> Iterator[Change]:
    """`matched` says that the rounds differ from each other, as those of `difftwin run` do."""
    together: dict[tuple[str, str, str], list[Pair]] = {}
    for old, new in filter(_is_timed, pairs):
        together.setdefault((new.group, new.workload, new.job), []).append((old, new))
    jobs: dict[str, list[tuple[str, _Views]]] = {}
    for (_, workload, job), sides in together.items():
        for pair in sides:
            other = next((other for other in sides if other is not pair), None)
            jobs.setdefault(f"{job}, {pair[1].side}", []).append((workload, _views(pair, other)))
    for job, members in jobs.items():
        overall = _time_change(job, [views for _, views in members], TIME_FACTOR, matched)
        yield from overall
        for workload, views in members if not any(change.is_regression for change in overall) else ():
            lone = _time_change(f"{workload}, {job}", [views], LONE_TIME_FACTOR, matched)
            yield from (change for change in lone if change.is_regression or not overall)

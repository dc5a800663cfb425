"""Times contenders in interleaved rounds, so that a change in the machine's speed falls on all of them alike."""

from __future__ import annotations

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from difftwin.ir.collector import collector_paused
from difftwin.reports.data import Measurement, Report, Target

from ..yardstick import yardstick

_SHORTEST_ROUND = 0.004
_SLOW = 0.7
"""A contender that needs longer than this is run three times, and one that needs five times as long only once."""


class Sample(NamedTuple):
    seconds: float
    work: int | None = None
    bytes: int | None = None


@dataclass
class Contender:
    side: str
    run: Callable[[], Sample]
    is_local: bool = True
    """Whether it runs in this process, so that its memory can be traced."""


def local(side: str, job: Callable[[], object], share: int = 1) -> Contender:
    """Times a function. Its work is that of its result, and its time is divided by `share`."""

    def run() -> Sample:
        with collector_paused():
            start = time.perf_counter()
            result = job()
            seconds = time.perf_counter() - start
        work = getattr(result, "work", None)
        return Sample(seconds / share, work and work.total)

    return Contender(side, run)


def _peak_bytes(contender: Contender) -> int:
    tracemalloc.start()
    try:
        contender.run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass
class Bench:
    report: Report
    rounds: int
    progress: Callable[[int, int], None]
    group: str = ""
    _waiting: list[tuple[Measurement, Contender, int, int]] = field(default_factory=list)

    def enter(
        self,
        workload: str,
        job: str,
        size: int,
        contenders: Sequence[Contender],
        inputs: str = "",
        memory: bool = False,
    ) -> dict[str, Measurement]:
        """Warms the contenders up. Their measurements are filled in by `race`."""
        entered = {}
        for contender in contenders:
            start = time.perf_counter()
            first = contender.run()
            took = time.perf_counter() - start
            measurement = Measurement(workload, job, contender.side, size, inputs, [], [], *first[1:], self.group)
            if memory and contender.is_local and took < _SLOW:
                measurement.bytes = _peak_bytes(contender)
            if took > 5 * _SLOW:
                measurement.seconds, measurement.yardstick = [first.seconds], [yardstick()]
            else:
                repeats = min(int(_SHORTEST_ROUND / took) + 1, 50)
                self._waiting.append((measurement, contender, repeats, 3 if took > _SLOW else self.rounds))
            self.report.measurements.append(measurement)
            entered[contender.side] = measurement
            self.progress(1, 0)
        return entered

    def race(self) -> None:
        """Each round runs everything that was entered, in alternating order."""
        gc.collect()
        for number in range(self.rounds):
            for measurement, contender, repeats, rounds in self._waiting[:: -1 if number % 2 else 1]:
                if number < rounds:
                    before = yardstick()
                    measurement.seconds.append(statistics.median(contender.run().seconds for _ in range(repeats)))
                    measurement.yardstick.append(min(before, yardstick()))
                    self.progress(0, 0)
        self._waiting.clear()

    def target(self, goal: str, figure: str, met: bool) -> None:
        self.report.targets.append(Target(goal, figure, met))


def seconds(measurement: Measurement) -> float:
    return statistics.median(measurement.seconds)

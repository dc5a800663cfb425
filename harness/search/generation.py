"""Batches of generated cases. A batch depends only on the seed, the task and its number, so work can be split."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from difftwin.strategies.choices import Choices, SeededChoices, strategy_of

from ..tasks.base import Case, Operations, Task

T = TypeVar("T")


@contextlib.contextmanager
def _without_local_constants() -> Iterator[None]:
    """Hypothesis likes to draw numbers from the source of any module that is loaded, so a seed would not repeat."""
    from hypothesis.internal.conjecture import providers

    collect = getattr(providers, "_get_local_constants", None)
    nothing = getattr(providers, "Constants", None)
    if collect and nothing:
        providers._get_local_constants = nothing
    try:
        yield
    finally:
        if collect:
            providers._get_local_constants = collect


def explore(generate: Callable[[Choices], T], visit: Callable[[T], object], seed: str, count: int) -> None:
    """Has Hypothesis make `count` cases. It shrinks nothing and stores nothing: we do both on the cases themselves."""
    import hypothesis

    @hypothesis.seed(int(hashlib.sha256(seed.encode()).hexdigest()[:16], 16))
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy_of(generate))
    def each(case: T) -> None:
        visit(case)

    with _without_local_constants():
        each()


def seeded_case(task: Task[Any], seed: str, operations: Operations) -> Case:
    case: Case = task.generate(SeededChoices(seed), operations)
    return case


def generated_batch(task: Task[Any], seed: int, number: int, count: int, operations: Operations) -> Iterator[Case]:
    """Every fourth case is Hypothesis's, which favours the small, the extreme and the repeated.

    The others come from the same generator on a plain seed, which is several times faster and spreads evenly.
    """
    name = f"{seed} {task.name} {number}"
    drawn: list[Case] = []
    if count >= 4:
        explore(lambda choices: task.generate(choices, operations), drawn.append, name, count // 4 + bool(number))
    # Hypothesis always starts with the simplest case, which only the first batch needs.
    theirs = iter(drawn[bool(number) :])
    for k in range(count):
        yield (k % 4 == 0 and next(theirs, None)) or seeded_case(task, f"{name} {k}", operations)

"""The two solvers over joins. Each runs a first-in, first-out worklist in which a node stands at most once."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping

from difftwin.ir.work import Work

from .graph import NOTHING

Joins = Mapping[int, Collection[int]]


def reaching_values(joins: Joins, work: Work) -> dict[int, set[int]]:
    """For each join, the nodes outside `joins` that reach it.

    A visit passes on only what is new since the last one, so each value crosses each edge once.
    """
    held: dict[int, set[int]] = {}
    readers: dict[int, list[int]] = {join: [] for join in joins}
    for join, inputs in joins.items():
        held[join] = direct = set()
        for source in inputs:
            if source in readers:
                readers[source].append(join)
            elif source != NOTHING:
                direct.add(source)
    news = {join: set(values) for join, values in held.items() if values and readers[join]}
    queue = deque(news)
    visits, steps, peak = 0, len(joins), len(queue)
    while queue:
        join = queue.popleft()
        new = news.pop(join)
        visits += 1
        for reader in readers[join]:
            steps += len(new)
            if unseen := new - held[reader]:
                held[reader] |= unseen
                if reader in news:
                    news[reader] |= unseen
                elif readers[reader]:
                    news[reader] = unseen
                    queue.append(reader)
                    peak = max(peak, len(queue))
    work.add(Work(visits=visits, peak_queue=peak, steps=steps))
    return held


def minimal_phis(phis: Joins, work: Work) -> dict[int, int]:
    """For each phi that a value reaches, the value that it stands for: itself, unless it is redundant.

    Every phi is at first taken to be a copy of one of its inputs, so the values are the roots of a forest and each
    phi is labelled with its root. A phi whose inputs carry two labels is reached along two paths with no node in
    common, so it is needed: it becomes a root, and takes its subtree with it. When no such phi is left, all paths
    into a tree go through its root, so the rest are redundant. Unlike in XLA, the order cannot change the result.
    """
    label: dict[int, int] = {}
    copies: dict[int, int] = {}
    readers: dict[int, list[int]] = {}
    """For a phi that may still change, the phis that have looked at it."""
    queue = deque(phis)
    queued = set(phis)
    visits, steps, peak = 0, 0, len(queue)
    while queue:
        phi = queue.popleft()
        queued.remove(phi)
        visits += 1
        old = new = label.get(phi, NOTHING)
        for source in phis[phi]:
            seen = source
            if source in phis:
                seen = label.get(source, NOTHING)
                if seen != source and visits <= len(phis):
                    readers.setdefault(source, []).append(phi)
            if seen != new and seen != NOTHING:
                if new != NOTHING:
                    new = phi
                    break
                new, copies[phi] = seen, source
        if new == old:
            continue
        label[phi] = new
        subtree = [phi]
        for moved in subtree:
            for reader in readers.get(moved, ()):
                steps += 1
                theirs = label.get(reader)
                if theirs == reader or theirs == new:
                    continue
                if copies.get(reader) == moved:
                    label[reader] = new
                    subtree.append(reader)
                if reader not in queued:
                    queued.add(reader)
                    queue.append(reader)
    work.add(Work(visits=visits, peak_queue=peak, steps=steps))
    return label

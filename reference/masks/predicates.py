"""Every question about a shuffle as a plain function, which reads the mask again each time it is asked.

`i` is a position in the mask, `v` the value there, and `v % n` its lane. A position is live unless it is poison.
The answers are LLVM's, except where a docstring says otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from difftwin.ir.masks.shuffle import POISON, QUESTIONS, Shuffle

FACTORS = range(2, 9)


def _live(s: Shuffle) -> Iterator[tuple[int, int]]:
    for i, v in enumerate(s.mask):
        s.work.lanes_read += 1
        if v != POISON:
            yield i, v


def _the_one(numbers: Iterator[int], if_none: int | None = None) -> int | None:
    """The number that all of them equal, or None if they differ."""
    first = next(numbers, if_none)
    return first if all(number == first for number in numbers) else None


def _is_power_of_two(k: int) -> bool:
    return k.bit_count() == 1


def _one_sided(s: Shuffle) -> bool:
    return _the_one(v // s.n for _, v in _live(s)) is not None


def _in_place(s: Shuffle) -> bool:
    return all(v % s.n == i for i, v in _live(s))


def changes_length(s: Shuffle) -> bool:
    return len(s.mask) != s.n


def increases_length(s: Shuffle) -> bool:
    return len(s.mask) > s.n


def single_source(s: Shuffle) -> bool:
    return len(s.mask) == s.n and _one_sided(s)


def identity(s: Shuffle) -> bool:
    return not s.scalable and len(s.mask) == s.n and _one_sided(s) and _in_place(s)


def identity_with_padding(s: Shuffle) -> bool:
    return not s.scalable and len(s.mask) > s.n and _one_sided(s) and _in_place(s)


def identity_with_extract(s: Shuffle) -> bool:
    return not s.scalable and len(s.mask) < s.n and _one_sided(s) and _in_place(s)


def concat(s: Shuffle) -> bool:
    return not s.scalable and len(s.mask) == 2 * s.n and not any(s.undef) and _the_one(v - i for i, v in _live(s)) == 0


def select(s: Shuffle) -> bool:
    return len(s.mask) == s.n and _in_place(s) and not _one_sided(s)


def reverse(s: Shuffle) -> bool:
    return s.n >= 2 and single_source(s) and all(v % s.n == s.n - 1 - i for i, v in _live(s))


def zero_elt_splat(s: Shuffle) -> bool:
    return single_source(s) and all(v % s.n == 0 for _, v in _live(s))


def transpose(s: Shuffle) -> bool:
    if len(s.mask) != s.n or s.n < 2 or not _is_power_of_two(s.n):
        return False
    return POISON not in s.mask and _the_one(v - (i - i % 2 + s.n * (i % 2)) for i, v in _live(s)) in (0, 1)


def one_use_single_source(s: Shuffle) -> bool:
    if s.scalable or len(s.mask) % s.n or not any(_live(s)):
        return False
    blocks = [sorted(s.mask[start : start + s.n]) for start in range(0, len(s.mask), s.n)]
    return all(block in ([POISON] * s.n, list(range(s.n))) for block in blocks)


def splice(s: Shuffle) -> int | None:
    start = _the_one(v - i for i, v in _live(s)) if len(s.mask) == s.n else None
    return start if start is not None and 0 <= start < s.n else None


def extract_subvector(s: Shuffle) -> int | None:
    """Unlike LLVM, this does not overlook leading lanes whose offset is negative."""
    if s.scalable or len(s.mask) >= s.n or not _one_sided(s):
        return None
    start = _the_one(v % s.n - i for i, v in _live(s))
    return start if start is not None and 0 <= start <= s.n - len(s.mask) else None


def insert_subvector(s: Shuffle) -> list[int] | None:
    """`[count, index]`. Unlike LLVM, this refuses a subvector that is longer than the operand that it comes from."""
    if s.scalable or len(s.mask) < s.n or _one_sided(s):
        return None
    live = list(_live(s))
    for base in (0, 1):
        kept = [(i, v) for i, v in live if v // s.n == base]
        inserted = [(i, v) for i, v in live if v // s.n != base]
        if inserted:
            lo, hi = inserted[0][0], inserted[-1][0]
            base_stays = all(v % s.n == i and not lo <= i <= hi for i, v in kept)
            if base_stays and all(v % s.n == i - lo for i, v in inserted):
                return [hi - lo + 1, lo]
    return None


def replication(s: Shuffle) -> list[int] | None:
    """`[factor, n]`."""
    factor, rest = divmod(len(s.mask), s.n)
    return [factor, s.n] if not s.scalable and not rest and all(v == i // factor for i, v in _live(s)) else None


def _interleaves(s: Shuffle, factor: int) -> bool:
    rows, rest = divmod(len(s.mask), factor)
    if s.scalable or rest or not _is_power_of_two(rows):
        return False
    for column in range(factor):
        start = _the_one((v - i // factor for i, v in _live(s) if i % factor == column), if_none=0)
        if start is None or start < 0 or start + rows > 2 * s.n:
            return False
    return True


def interleave(s: Shuffle) -> list[int]:
    return [factor for factor in FACTORS if _interleaves(s, factor)]


def deinterleave(s: Shuffle) -> list[list[int]]:
    """Each `[factor, start]` that matches."""
    i, v = next(_live(s), (0, 0))
    starts = [(factor, v - i * factor) for factor in FACTORS]
    return [[f, start] for f, start in starts if 0 <= start < f and all(v == start + i * f for i, v in _live(s))]


def bit_rotate(s: Shuffle) -> list[int] | None:
    """`[lanes in a group, lanes of rotation]`, for the smallest group that matches."""
    group = 2
    while len(s.mask) % group == 0:
        if all(v // group == i // group for i, v in _live(s)):
            rotation = _the_one((i - v) % group for i, v in _live(s))
            if rotation is not None:
                return [group, rotation]
        group *= 2
    return None


def commuted(s: Shuffle) -> list[int] | None:
    if s.scalable:
        return None
    s.work.lanes_read += len(s.mask)
    return [POISON if v == POISON else (v + s.n) % (2 * s.n) for v in s.mask]


BY_NAME: dict[str, Callable[[Shuffle], Any]] = {name: globals()[name] for name in QUESTIONS}


def classify(s: Shuffle) -> dict[str, Any]:
    """Asks every question."""
    return {name: question(s) for name, question in BY_NAME.items()}

"""Whether one set of timings is really larger than another, by two tests on ranks."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import NormalDist


def _arrangements(m: int, n: int) -> list[int]:
    """How many orders of m and n items give each U: the coefficients of a Gaussian binomial."""
    counts = [1] + [0] * (m * n)
    for k in range(1, m + 1):
        for u in reversed(range(n + k, len(counts))):
            counts[u] -= counts[u - n - k]
        for u in range(k, len(counts)):
            counts[u] += counts[u - k]
    return counts


def mann_whitney(old: Sequence[float], new: Sequence[float]) -> float:
    """The two-sided p-value of the Mann-Whitney U test. Exact for small samples. Ties count half, and err high."""
    m, n, ordered = len(old), len(new), sorted(old)
    above = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in new) / 2
    u = min(above, m * n - above)
    if m * n <= 1600:
        return min(1.0, 2 * sum(_arrangements(m, n)[: math.ceil(u) + 1]) / math.comb(m + n, m))
    return min(1.0, 2 * NormalDist(m * n / 2, math.sqrt(m * n * (m + n + 1) / 12)).cdf(u + 0.5))


def signed_rank(differences: Sequence[float]) -> float:
    """The two-sided p-value of Wilcoxon's test, the Mann-Whitney test's form for matched samples. Ties err high."""
    ordered = sorted((each for each in differences if each), key=abs)
    sizes, n = [abs(each) for each in ordered], len(ordered)
    above = sum(bisect_left(sizes, each) + bisect_right(sizes, each) + 1 for each in ordered if each > 0) / 2
    w = min(above, n * (n + 1) / 2 - above)
    if n > 40:
        return min(1.0, 2 * NormalDist(n * (n + 1) / 4, math.sqrt(n * (n + 1) * (2 * n + 1) / 24)).cdf(w + 0.5))
    subsets = [1] + [0] * math.ceil(w)
    for rank in range(1, n + 1):
        for total in reversed(range(rank, len(subsets))):
            subsets[total] += subsets[total - rank]
    return min(1.0, 2 * sum(subsets) / (1 << n))

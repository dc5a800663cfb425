"""Spells the results of the HLO analyses as the protocol's answers, with every list sorted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from difftwin.ir.hlo.results import Buffers, Dataflow, Pair

Answer = dict[str, Any]


def dataflow_answer(flow: Dataflow) -> Answer:
    held = flow.value_sets()
    name = {position: str(position) for position in held}
    forwarded = {
        name[position]: sorted([name[value] for value in values])
        for position, values in held.items()
        if len(values) != 1 or position not in values
    }
    uses = {name[value]: sorted(map(str, found)) for value, found in flow.uses().items()}
    return {
        "values": sorted([name[value] for value in flow.values()]),
        "phis": sorted([name[value] for value in flow.phis()]),
        "live_out": sorted([name[value] for value in flow.live_out()]),
        "forwarded": dict(sorted(forwarded.items())),
        "uses": dict(sorted(uses.items())),
    }


def alias_answer(buffers: Buffers) -> Answer:
    return {"shared_buffers": sorted(sorted(map(str, buffer)) for buffer in buffers.shared())}


def interference_answer(conflicts: Iterable[Pair], pairs: Iterable[Pair] | None) -> Answer:
    found = {"conflicts": conflicts} | ({} if pairs is None else {"may_interfere": pairs})
    names: dict[object, str] = {}
    return {
        key: sorted(sorted([names.get(v) or names.setdefault(v, str(v)) for v in pair]) for pair in listed)
        for key, listed in found.items()
    }

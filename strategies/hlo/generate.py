"""Generates one module.

Each case switches a random part of the features off (swarm testing), because a bug that needs a lot of one feature
hides when all the others crowd it out. A module then grows by steps, each of which adds a few instructions that are
valid given what exists. Nothing is generated and then thrown away.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from difftwin.ir.hlo.module import Alias, Computation, Instruction, Module
from difftwin.ir.hlo.rewrite import set_schedule

from ..choices import Choices
from . import async_steps, control_steps, data_steps, fusion_steps
from .scope import Plan, Scope, Step

FEATURES = {
    "tuples": 90,
    "loops": 70,
    "conditionals": 55,
    "calls": 45,
    "nested_tuples": 50,
    "empty_tuples": 30,
    "wide_tuples": 15,
    "deep_nesting": 25,
    "shared_callees": 40,
    "tuple_selects": 25,
    "copies": 45,
    "bitcasts": 35,
    "barriers": 30,
    "in_place": 55,
    "fusions": 40,
    "reductions": 25,
    "async": 30,
    "control_edges": 30,
    "dead_code": 50,
    "module_aliases": 35,
    "schedule": 60,
}
"""Each feature, and in how many cases of a hundred it is on."""


class _Entry(NamedTuple):
    feature: str
    step: Step
    opcodes: str
    weight: int = 1


_TUPLES = "tuple get-tuple-element "
_STEPS = [
    _Entry("tuples", data_steps.pack, _TUPLES, 3),
    _Entry("tuples", data_steps.unpack, _TUPLES, 3),
    _Entry("copies", data_steps.copy, "copy", 3),
    _Entry("bitcasts", data_steps.bitcast, "bitcast", 2),
    _Entry("barriers", data_steps.barrier, "opt-barrier"),
    _Entry("barriers", data_steps.domain, "domain"),
    _Entry("barriers", data_steps.add_dependency, "add-dependency after-all"),
    _Entry("tuple_selects", data_steps.tuple_select, _TUPLES + "tuple-select", 3),
    _Entry("in_place", data_steps.update_slice, "dynamic-update-slice", 3),
    _Entry("in_place", data_steps.custom_call, "custom-call"),
    _Entry("in_place", data_steps.scatter, "scatter add"),
    _Entry("in_place", data_steps.set_dimension_size, "set-dimension-size negate"),
    _Entry("fusions", fusion_steps.fusion, "fusion", 4),
    _Entry("fusions", fusion_steps.output_fusion, "fusion dot add"),
    _Entry("reductions", data_steps.reduce, "reduce add", 2),
    _Entry("reductions", data_steps.sort, "sort compare", 2),
    _Entry("async", async_steps.copy_pair, "copy-start copy-done"),
    _Entry("async", async_steps.wrapped_pair, "async-start async-done custom-call", 2),
    _Entry("async", async_steps.send_pair, "send send-done after-all"),
    _Entry("async", async_steps.receive_pair, _TUPLES + "recv recv-done after-all"),
    _Entry("async", async_steps.all_reduce_pair, "all-reduce-start all-reduce-done add"),
    _Entry("async", async_steps.all_gather_pair, "all-gather-start all-gather-done"),
    _Entry("async", async_steps.permute_pair, _TUPLES + "collective-permute-start collective-permute-done"),
]
_NESTING_STEPS = [
    _Entry("loops", control_steps.loop, "while", 3),
    _Entry("conditionals", control_steps.conditional, "conditional", 2),
    _Entry("calls", control_steps.call, "call", 2),
]
_SIZES = (10, 25, 40, 40, 60, 60, 90, 150)


def _usable(entries: list[_Entry], plan: Plan) -> list[Step]:
    on = [entry for entry in entries if entry.feature in plan.features and plan.allows(*entry.opcodes.split())]
    return [entry.step for entry in on for _ in range(entry.weight)]


def random_order(computation: Computation, choices: Choices) -> list[Instruction]:
    """The instructions in a random order that breaks no edge."""
    waiting = {each: {*each.operands, *each.control_predecessors} for each in computation.instructions}
    followers: dict[Instruction, list[Instruction]] = {each: [] for each in waiting}
    for each, needed in waiting.items():
        for other in needed:
            followers[other].append(each)
    ready = [each for each, needed in waiting.items() if not needed]
    order = []
    while ready:
        order.append(ready.pop(choices.below(len(ready))))
        for follower in followers[order[-1]]:
            waiting[follower].remove(order[-1])
            if not waiting[follower]:
                ready.append(follower)
    return order


def _module_aliases(entry: Computation, choices: Choices) -> list[Alias]:
    inputs = [(p.number, index, p.shape.at(index)) for p in entry.parameters for index in p.shape.indices]
    aliases = []
    for output in entry.root.shape.indices[:8]:
        shape = entry.root.shape.at(output)
        fitting = [each for each in inputs if shape.is_array and each[2] == shape]
        if fitting and choices.chance(70):
            inputs.remove(chosen := choices.pick(fitting))
            aliases.append(Alias(output, chosen[0], chosen[1], "may-alias"))
    return aliases


def generate_module(
    choices: Choices,
    *,
    size: int | None = None,
    always: Collection[str] = (),
    never: Collection[str] = (),
    operations: Collection[str] | None = None,
) -> Module:
    """See `difftwin.strategies.modules`."""
    features = {
        name for name, percent in FEATURES.items() if name not in never and (name in always or choices.chance(percent))
    }
    plan = Plan(choices, features, operations, size or choices.pick(_SIZES))
    if not plan.allows("tuple", "get-tuple-element"):
        features.discard("tuples")
    plan.steps = [data_steps.arithmetic] * 3 + _usable(_STEPS, plan)
    plan.nesting_steps = _usable(_NESTING_STEPS, plan)
    if plan.sometimes("dead_code", 15):
        unused = Scope(plan, "unused", [plan.any_shape()], depth=2)
        unused.grow(70)
        plan.reusable.append(unused.finish())
    main = Scope(plan, "main", [plan.any_shape() for _ in range(choices.between(1, 3))], depth=0)
    main.grow(100 if size and size > 200 else 97)
    entry = main.finish(data_steps.pack(main) if plan.sometimes("tuples", 40) else None)
    module = plan.builder.build(
        main.builder, aliases=_module_aliases(entry, choices) if "module_aliases" in features else ()
    )
    if "schedule" in features:
        mixer = choices.seeded() if choices.chance(70) else None
        set_schedule(module, {each: random_order(each, mixer) for each in module.computations} if mixer else {})
    return module

"""Loops of any size in the patterns that make worklists slow. They have no randomness, and serve benchmarks."""

from __future__ import annotations

from collections.abc import Callable

from difftwin.ir.hlo.builder import ComputationBuilder, ModuleBuilder
from difftwin.ir.hlo.module import Instruction, Module
from difftwin.ir.hlo.shapes import PRED, S32, array_shape, tuple_shape


def _loop(module: ModuleBuilder, caller: ComputationBuilder, state: Instruction, depth: int, turn: int) -> Instruction:
    """Without a turn, every other element changes. With one, the elements move on and one of them changes."""
    test, body = module.computation("test"), module.computation("body")
    test.parameter(state.shape)
    test.constant(0, PRED)
    inner = body.parameter(state.shape)
    inner = _loop(module, body, inner, depth - 1, turn) if depth > 1 else inner
    elements = [body.element(inner, k) for k in range(len(state.shape.elements))]
    moved = enumerate(elements[turn:] + elements[:turn])
    body.tuple(*[body.op("negate", each) if (k == 0 if turn else k % 2 == 0) else each for k, each in moved])
    return caller.loop(state, test, body)


def _loops(width: int, *, turn: int = 0, depth: int = 1, count: int = 1) -> Module:
    module = ModuleBuilder("loops")
    main = module.computation("main")
    state = main.parameter(tuple_shape([array_shape("f32")] * width))
    for _ in range(count):
        state = _loop(module, main, state, depth, turn)
    return module.build(main)


def _switching(width: int) -> Module:
    """The carry starts as one value. Each of six branches rotates it by another distance, before an inner loop.

    So many elements change at once and flow into the same ones, which is where a worklist's deduplication counts.
    """
    module = ModuleBuilder("loops")
    main, test, body = (module.computation(name) for name in ("main", "test", "body"))
    state = main.tuple(*[main.parameter("f32[]")] * width)
    test.parameter(state.shape)
    test.constant(0, PRED)
    carry, branches = body.parameter(state.shape), [module.computation("branch") for _ in range(6)]
    for turn, branch in enumerate(branches):
        given = branch.parameter(state.shape)
        branch.tuple(*[branch.element(given, (k + turn) % width) for k in range(width)])
    rotated = body.conditional(body.constant(0, S32), *[(branch, carry) for branch in branches])
    _loop(module, body, rotated, 1, 0)
    main.loop(state, test, body)
    return module.build(main)


LOOP_FAMILIES: dict[str, Callable[[int], Module]] = {
    "wide": _loops,
    "rotating": lambda width: _loops(width, turn=1),
    "nested": lambda depth: _loops(100, depth=depth),
    "chained": lambda count: _loops(100, count=count),
    "switching": _switching,
}

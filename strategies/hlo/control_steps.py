"""Calls, loops and conditionals."""

from __future__ import annotations

from collections.abc import Sequence

from difftwin.ir.hlo.module import Computation, Instruction
from difftwin.ir.hlo.shapes import PRED, S32, Shape

from .data_steps import pack
from .scope import Scope

_KEEP_GOING = 62


def _reused(scope: Scope, parameters: Sequence[Shape] | None, result: Shape | None) -> Computation | None:
    """A finished computation that fits. Any kind of caller may take any kind of callee."""
    if scope.embedded or not scope.plan.sometimes("shared_callees", 45):
        return None
    fitting = [
        callee
        for callee in scope.plan.reusable
        if (parameters is None or [p.shape.logical for p in callee.parameters] == [s.logical for s in parameters])
        and (result is None or callee.root.shape.logical == result.logical)
    ]
    return scope.choices.recent(fitting) if fitting else None


def _finished(callee: Scope, root: Instruction | None = None) -> Computation:
    computation = callee.finish(root)
    if not callee.embedded:
        callee.plan.reusable.append(computation)
    return computation


def _argument(scope: Scope) -> Instruction:
    return pack(scope) if scope.plan.sometimes("tuples", 45) else scope.anything()


def call(scope: Scope) -> None:
    if callee := _reused(scope, None, None):
        scope.add("call", *scope.values([parameter.shape for parameter in callee.parameters]), called=[callee])
        return
    operands = [_argument(scope) for _ in range(scope.choices.pick([1, 2, 1, 0, 3]))]
    body = scope.inner("callee", *[operand.shape for operand in operands])
    body.grow(_KEEP_GOING)
    scope.add("call", *operands, called=[_finished(body)])


def next_state(scope: Scope, shape: Shape) -> Instruction:
    """A value of `shape` whose elements pass through, rotate or change, relative to one that exists."""
    same = [each for each in scope.pool if each.shape.logical == shape.logical]
    if not same:
        return scope.value(shape)
    source, count = scope.choices.recent(same), len(shape.elements)
    if not scope.choices.chance(75):
        return source
    if not count:
        return scope.changed(source)
    # One pattern for the whole tuple keeps a wide loop down to a few decisions.
    turn = scope.choices.pick([0, 0, 1, scope.choices.below(count)])
    changing = scope.choices.pick([0, 30, 50, 100, 100 // count])
    lanes = scope.choices.seeded() if count > 4 else scope.choices
    members = []
    for k, wanted in enumerate(shape.elements):
        turned = (k + turn) % count
        member = scope.element(source, turned if shape.elements[turned].logical == wanted.logical else k)
        if lanes.chance(changing):
            if count <= 4 and lanes.chance(50):
                member = scope.value(wanted)
            else:
                member = next_state(scope, wanted) if wanted.is_tuple else scope.changed(member)
        members.append(member)
    return scope.add("tuple", *members)


def loop(scope: Scope) -> None:
    state = _argument(scope)
    condition = _reused(scope, [state.shape], PRED)
    if condition is None:
        test = scope.inner("condition", state.shape)
        test.grow(20)
        condition = _finished(test, test.value(PRED))
    body = _reused(scope, [state.shape], state.shape)
    if body is None:
        inside = scope.inner("body", state.shape)
        inside.grow(_KEEP_GOING)
        body = _finished(inside, next_state(inside, state.shape))
    scope.add("while", state, called=[condition, body])


def conditional(scope: Scope) -> None:
    count = scope.choices.pick([2, 2, 2, 1, 3, 4])
    operands = [_argument(scope)]
    result = operands[0].shape if scope.choices.chance(60) else None
    branches: list[Computation] = []
    for k in range(count):
        if k:
            like_first = scope.choices.below(3)
            first = operands[0]
            operands.append(
                first if like_first == 0 else scope.new(first.shape) if like_first == 1 else _argument(scope)
            )
        branch = _reused(scope, [operands[k].shape], result)
        if branch is None:
            inside = scope.inner("branch", operands[k].shape)
            inside.grow(_KEEP_GOING - 10)
            branch = _finished(inside, next_state(inside, result) if result else None)
        branches.append(branch)
        result = branch.root.shape
    choice = scope.value(PRED if count == 2 and not scope.choices.chance(30) else S32)
    scope.add("conditional", choice, *operands, called=branches)

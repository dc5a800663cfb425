"""Steps that compute, pack, pass on or overwrite values."""

from __future__ import annotations

from difftwin.ir.hlo.module import Computation, Instruction
from difftwin.ir.hlo.shapes import PRED, S32, TOKEN, array_shape, index_text, tuple_shape

from .scope import HALF, SCALAR, SQUARE, SQUARE_BY_COLUMNS, VECTOR, Scope

MOST_POSITIONS = 150
"""Tuples of tuples grow exponentially. A larger one is not packed into another."""


def arithmetic(scope: Scope) -> None:
    shape = scope.choices.pick([VECTOR, VECTOR, VECTOR, SCALAR])
    opcode = scope.choices.pick(["negate", "add", "constant", "subtract", "select", "reverse"])
    if opcode == "constant" or not scope.plan.allows(opcode) or (opcode == "reverse" and shape == SCALAR):
        scope.constant(shape)
    elif opcode == "select":
        scope.add(opcode, scope.value(array_shape("pred", shape.dimensions)), *scope.values([shape, shape]))
    elif opcode == "reverse":
        scope.add(opcode, scope.value(shape), dimensions="{0}")
    else:
        scope.add(opcode, *scope.values([shape] * (1 if opcode == "negate" else 2)))


def _member(scope: Scope) -> Instruction:
    chosen = scope.anything()
    may_nest = "nested_tuples" in scope.plan.features and chosen.shape.count < MOST_POSITIONS // 2
    return chosen if not chosen.shape.is_tuple or (may_nest and chosen.shape.nesting < 5) else scope.value(VECTOR)


def pack(scope: Scope) -> Instruction:
    if scope.plan.sometimes("wide_tuples", 40):
        width = scope.choices.pick([5, 8, 16, 31, 32, 33, 48, 63, 64, scope.choices.between(5, 64)])
        members = scope.values([VECTOR] * width)
        if scope.choices.chance(30):
            members[scope.choices.below(width)] = _member(scope)
        return scope.add("tuple", *members)
    return scope.add("tuple", *[_member(scope) for _ in range(scope.plan.width())])


def unpack(scope: Scope) -> None:
    whole = scope.any_tuple()
    scope.element(whole, scope.choices.below(len(whole.shape.elements)))


def copy(scope: Scope) -> None:
    operand = scope.anything()
    if operand.shape.logical == SQUARE.logical:
        scope.add("copy", operand, shape=scope.choices.pick([SQUARE, SQUARE_BY_COLUMNS]))
    else:
        scope.add("copy", scope.value(VECTOR) if "token" in operand.shape.logical else operand)


def bitcast(scope: Scope) -> None:
    shapes = [VECTOR, VECTOR, SQUARE]
    scope.add("bitcast", scope.value(scope.choices.pick(shapes)), shape=scope.choices.pick(shapes))


def barrier(scope: Scope) -> None:
    scope.add("opt-barrier", scope.anything())


def domain(scope: Scope) -> None:
    sides = '{kind="sharding", entry={maximal device=0}, exit={maximal device=1}}'
    scope.add("domain", scope.anything(), domain=sides)


def add_dependency(scope: Scope) -> None:
    scope.add("add-dependency", scope.anything(), scope.value(TOKEN))


def tuple_select(scope: Scope) -> None:
    first = scope.any_tuple()
    opcode = "select" if scope.plan.allows("select") and scope.choices.chance(50) else "tuple-select"
    scope.add(opcode, scope.value(PRED), first, scope.value(first.shape))


def update_slice(scope: Scope) -> Instruction:
    base, update = scope.writable(VECTOR), scope.value(scope.choices.pick([HALF, VECTOR]))
    return scope.add("dynamic-update-slice", base, update, scope.value(S32))


def set_dimension_size(scope: Scope) -> None:
    # The result has a dynamic dimension, which no other step expects, so it is only read once.
    scope.changed(scope.hidden("set-dimension-size", scope.writable(VECTOR), scope.value(S32), dimensions="{0}"))
    del scope.pool[-1]


def custom_call(scope: Scope) -> None:
    operands = [scope.writable(VECTOR), *[_member(scope) for _ in range(scope.choices.below(3))]]
    inputs = [(k, index) for k, o in enumerate(operands) for index in o.shape.indices if o.shape.at(index) == VECTOR]
    shape = scope.choices.pick([VECTOR, tuple_shape([VECTOR, VECTOR])]) if "tuples" in scope.plan.features else VECTOR
    pairs = []
    for output in shape.indices[shape.is_tuple :]:
        if inputs and scope.choices.chance(70):
            number, index = inputs.pop(scope.choices.below(len(inputs)))
            pairs.append(f"{index_text(output)}: ({number}, {index_text(index)})")
    declared = {"output_to_operand_aliasing": "{" + ", ".join(pairs) + "}"} if pairs else {}
    scope.add("custom-call", *operands, shape=shape, custom_call_target='"mix"', **declared)


def reducer(scope: Scope) -> Computation:
    """A computation that adds two scalars, in one of a few roundabout ways."""
    plan = scope.plan
    if plan.reducers and scope.choices.chance(50):
        return scope.choices.pick(plan.reducers)
    outer = Scope(plan, "sum", [SCALAR, SCALAR], scope.depth + 1, embedded=True)
    if plan.allows("call") and plan.sometimes("calls", 25):
        inner = outer.inner("plus", SCALAR, SCALAR)
        outer.add("call", *outer.parameters, called=[inner.finish(inner.add("add", *inner.parameters))])
    else:
        outer.add("add", *outer.parameters)
    plan.reducers.append(outer.finish(outer.pool[-1]))
    return plan.reducers[-1]


def reduce(scope: Scope) -> None:
    scope.add("reduce", *scope.values([VECTOR, SCALAR]), called=[reducer(scope)], dimensions="{0}")


def scatter(scope: Scope) -> None:
    count = 2 if scope.plan.sometimes("tuples", 25) else 1
    combine = reducer(scope) if count == 1 else _pairwise_sum(scope)
    scope.add(
        "scatter",
        *[scope.writable(VECTOR) for _ in range(count)],
        scope.value(array_shape("s32", [4])),
        *scope.values([VECTOR] * count),
        called=[combine],
        update_window_dims="{}",
        inserted_window_dims="{0}",
        scatter_dims_to_operand_dims="{0}",
        index_vector_dim="1",
    )


def _pairwise_sum(scope: Scope) -> Computation:
    sums = Scope(scope.plan, "sums", [SCALAR] * 4, scope.depth + 1, embedded=True)
    a, b, c, d = sums.parameters
    return sums.finish(sums.add("tuple", sums.add("add", a, c), sums.add("add", b, d)))


def sort(scope: Scope) -> None:
    operands = [scope.writable(VECTOR) for _ in range(2 if scope.plan.sometimes("tuples", 50) else 1)]
    less = Scope(scope.plan, "less", [SCALAR] * 2 * len(operands), scope.depth + 1, embedded=True)
    comparator = less.finish(less.add("compare", *less.parameters[:2], direction="LT"))
    scope.add("sort", *operands, called=[comparator], dimensions="{0}")

"""Fusions: elementwise or not, in place or not, with one output or several, and nested."""

from __future__ import annotations

from difftwin.ir.hlo.module import Instruction
from difftwin.ir.hlo.shapes import S32, tuple_shape

from .scope import HALF, SQUARE, VECTOR, Scope


def _maybe_bitcast(body: Scope, value: Instruction) -> Instruction:
    wanted = body.plan.allows("bitcast") and body.plan.sometimes("bitcasts", 50)
    return body.add("bitcast", value, shape=VECTOR) if wanted else value


def _fused_step(body: Scope, nesting: int) -> Instruction:
    plan, kind = body.plan, body.choices.below(8)
    if kind == 1 and plan.allows("add"):
        return body.add("add", *body.values([VECTOR, VECTOR]))
    if kind == 2 and plan.allows("reverse"):
        return body.add("reverse", body.value(VECTOR), dimensions="{0}")
    if kind in (3, 4) and "in_place" in plan.features and plan.allows("dynamic-update-slice", "slice"):
        base = _maybe_bitcast(body, body.value(VECTOR))
        sliced = body.choices.chance(40)
        update = body.add("slice", body.value(VECTOR), shape=HALF, slice="{[0:2]}") if sliced else body.value(HALF)
        return _maybe_bitcast(body, body.add("dynamic-update-slice", base, update, body.value(S32)))
    if kind == 5:
        return _maybe_bitcast(body, body.changed(body.value(VECTOR)))
    if kind == 7 and plan.allows("bitcast-convert") and plan.sometimes("bitcasts", 60):
        halves = body.hidden("bitcast-convert", body.value(VECTOR), shape="u16[4,2]")
        return body.add("bitcast-convert", halves, shape=VECTOR)
    if kind == 6 and nesting < 2:
        return fusion(body, nesting + 1)
    return body.changed(body.value(VECTOR))


def _prune(body: Scope, root: Instruction, operands: list[Instruction]) -> list[Instruction]:
    """XLA allows nothing unused in a fusion. Returns the operands whose parameters are left."""
    needed = {root}
    for each in reversed(body.builder.instructions):
        each.control_predecessors = ()
        needed.update(each.operands if each in needed else ())
    body.builder.instructions[:] = [each for each in body.builder.instructions if each in needed]
    kept = [pair for pair in zip(body.parameters, operands, strict=True) if pair[0] in needed]
    for number, (parameter, _) in enumerate(kept):
        parameter.number = number
    return [operand for _, operand in kept]


def fusion(scope: Scope, nesting: int = 0) -> Instruction:
    plan, choices = scope.plan, scope.choices
    shapes = [VECTOR] * choices.between(1, 3)
    if plan.sometimes("tuples", 25):
        shapes[-1] = tuple_shape([VECTOR, VECTOR])
    operands = [scope.writable(shapes[0]), *scope.values(shapes[1:])]
    body = Scope(plan, "fused", [operand.shape for operand in operands], scope.depth + 1, embedded=True)
    root = _fused_step(body, nesting)
    while plan.budget > 0 and choices.chance(45):
        root = _fused_step(body, nesting)
    if plan.sometimes("tuples", 25):
        root = body.add("tuple", *choices.pick([[root, body.value(VECTOR)], [body.value(VECTOR), root]]))
    operands = _prune(body, root, operands)
    details = {"kind": choices.pick(["kLoop", "kLoop", "kInput", "kCustom", "kOutput"])}
    if root.opcode == "negate" and operands and operands[0].shape.is_array and plan.sometimes("in_place", 15):
        details["output_to_operand_aliasing"] = "{{}: (0, {})}"
    return scope.add("fusion", *operands, called=[body.finish(root)], **details)


def output_fusion(scope: Scope) -> None:
    """A matrix product plus an addend, which may be accumulated into."""
    operands = [scope.changed(scope.value(SQUARE)) for _ in range(scope.choices.pick([3, 2]))]
    body = Scope(scope.plan, "fused", [operand.shape for operand in operands], scope.depth + 1, embedded=True)
    sides = {"lhs_contracting_dims": "{1}", "rhs_contracting_dims": "{0}"}
    product = body.add("dot", *body.parameters[:2], shape=SQUARE, **sides)
    terms = [product, body.parameters[-1]]
    root = body.add("add", *(terms[::-1] if scope.choices.chance(50) else terms))
    scope.add("fusion", *operands, called=[body.finish(root)], kind="kOutput")

"""Asynchronous pairs. Other instructions can come between the two halves."""

from __future__ import annotations

from typing import Any

from difftwin.ir.hlo.shapes import S32, TOKEN, U32, Shape, tuple_shape

from .data_steps import reducer
from .scope import VECTOR, Scope


def _one_or_two(scope: Scope) -> tuple[list[Shape], Shape]:
    """The shapes of a collective's operands, and of its result."""
    if scope.plan.sometimes("tuples", 30):
        return [VECTOR, VECTOR], tuple_shape([VECTOR, VECTOR])
    return [VECTOR], VECTOR


def copy_pair(scope: Scope) -> None:
    start = scope.hidden("copy-start", scope.value(VECTOR))
    scope.pending.append(lambda: scope.add("copy-done", start))


def wrapped_pair(scope: Scope) -> None:
    shapes, result = _one_or_two(scope)
    operands = scope.values(shapes)
    if scope.plan.sometimes("tuples", 25):
        operands[0] = scope.value(tuple_shape([VECTOR, VECTOR]))
    inner = scope.inner("wrapped", *[operand.shape for operand in operands])
    details: dict[str, Any] = {"custom_call_target": '"mix"'}
    if result == VECTOR and operands[0].shape.is_array and scope.plan.sometimes("in_place", 40):
        details["output_to_operand_aliasing"] = "{{}: (0, {})}"
    callee = inner.finish(inner.builder.op("custom-call", *inner.parameters, shape=result, **details))
    shape = tuple_shape([tuple_shape(operand.shape for operand in operands), result, S32])
    last = scope.hidden("async-start", *operands, shape=shape, called=[callee])
    if scope.plan.allows("async-update") and scope.choices.chance(30):
        last = scope.hidden("async-update", last)
    scope.pending.append(lambda: scope.add("async-done", last))


def send_pair(scope: Scope) -> None:
    channel = scope.plan.channel()
    start = scope.hidden("send", scope.value(_one_or_two(scope)[1]), scope.value(TOKEN), channel_id=channel)
    scope.pending.append(lambda: scope.add("send-done", start, channel_id=channel))


def receive_pair(scope: Scope) -> None:
    channel, shape = scope.plan.channel(), tuple_shape([_one_or_two(scope)[1], U32, TOKEN])
    start = scope.hidden("recv", scope.value(TOKEN), shape=shape, channel_id=channel)
    scope.pending.append(lambda: scope.add("recv-done", start, channel_id=channel))


def all_reduce_pair(scope: Scope) -> None:
    shapes, result = _one_or_two(scope)
    operands = [scope.writable(shape) for shape in shapes]
    start = scope.hidden("all-reduce-start", *operands, shape=result, called=[reducer(scope)], replica_groups="{}")
    scope.pending.append(lambda: scope.add("all-reduce-done", start))


def all_gather_pair(scope: Scope) -> None:
    shapes, result = _one_or_two(scope)
    shape = tuple_shape([result, result])
    start = scope.hidden("all-gather-start", *scope.values(shapes), shape=shape, dimensions="{0}", replica_groups="{}")
    scope.pending.append(lambda: scope.add("all-gather-done", start))


def permute_pair(scope: Scope) -> None:
    shapes, result = _one_or_two(scope)
    operands, details = scope.values(shapes), {"source_target_pairs": "{{0,1}}"}
    if result == VECTOR and scope.plan.sometimes("in_place", 50):
        offsets = scope.value(tuple_shape([S32]))
        operands += [scope.writable(VECTOR), offsets, offsets]
        details["slice_sizes"] = "{{4}}"
    shape = tuple_shape([result, result, U32, U32])
    start = scope.hidden("collective-permute-start", *operands, shape=shape, **details)
    scope.pending.append(lambda: scope.add("collective-permute-done", start))

"""Every module of a small grammar.

The entry has one scalar parameter and then up to `size` statements, and its root is the last. A statement is one of

    negate(s)   tuple(s, s)   element(t, 0 or 1)   copy(v)   call(v)   while(t)   conditional(v, v)

where `s` is an earlier scalar, `t` an earlier pair and `v` either. The callees come from a fixed menu: a scalar is
passed on or negated, and a pair is passed on, rebuilt, swapped, half changed or half duplicated.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from difftwin.ir.hlo.builder import ComputationBuilder, ModuleBuilder
from difftwin.ir.hlo.module import Instruction, Module
from difftwin.ir.hlo.shapes import PRED, Shape

Statement = tuple[str, tuple[int, ...], tuple[str, ...]]
"""An opcode, the numbers of its operands, and its callees or its index."""

_MENU = {False: ("same", "negated"), True: ("same", "rebuilt", "swapped", "half changed", "duplicated")}


def _statements(is_pair: list[bool]) -> Iterator[tuple[Statement, bool]]:
    scalars = [k for k, pair in enumerate(is_pair) if not pair]
    yield from ((("tuple", operands, ()), True) for operands in product(scalars, repeat=2))
    for k, pair in enumerate(is_pair):
        yield ("copy", (k,), ()), pair
        if pair:
            yield from ((("element", (k,), (index,)), False) for index in "01")
            yield from ((("while", (k,), (body,)), True) for body in _MENU[True])
        else:
            yield ("negate", (k,), ()), False
        yield from ((("call", (k,), (callee,)), pair) for callee in _MENU[pair])
        for other in (j for j, other_pair in enumerate(is_pair) if other_pair == pair):
            yield from ((("conditional", (k, other), ("same", branch)), pair) for branch in _MENU[pair])


def _callee(module: ModuleBuilder, kind: str, shape: Shape) -> ComputationBuilder:
    callee = module.computation(kind.replace(" ", "_"))
    state = callee.parameter(shape)
    if kind == "negated":
        callee.op("negate", state)
    elif kind == "test":
        callee.constant(0, PRED)
    elif kind != "same":
        a, b = callee.element(state, 0), callee.element(state, 1)
        b = callee.op("negate", b) if kind == "half changed" else b
        callee.tuple(*{"swapped": (b, a), "duplicated": (a, a)}.get(kind, (a, b)))
    return callee


def _build(program: list[Statement]) -> Module:
    module = ModuleBuilder()
    main = module.computation("main")
    made: list[Instruction] = [main.parameter("f32[]")]
    for opcode, numbers, details in program:
        operands = [made[k] for k in numbers]
        if opcode == "element":
            made.append(main.element(operands[0], int(details[0])))
            continue
        callees = [_callee(module, kind, operands[0].shape) for kind in ("test",) * (opcode == "while") + details]
        choice = [main.constant(0, PRED)] if opcode == "conditional" else []
        made.append(main.op(opcode, *choice, *operands, called=callees))
    return module.build(main, scheduled=True)


def all_modules(size: int) -> Iterator[Module]:
    """Smallest first."""
    level: list[tuple[list[Statement], list[bool]]] = [([], [False])]
    for length in range(1, size + 1):
        longer = (
            ([*program, new], [*is_pair, pair]) for program, is_pair in level for new, pair in _statements(is_pair)
        )
        if length < size:
            level = list(longer)
        yield from (_build(program) for program, _ in (level if length < size else longer))

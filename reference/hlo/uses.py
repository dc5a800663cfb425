"""Which instructions read a value."""

from __future__ import annotations

from collections.abc import Mapping, Set

from difftwin.ir.hlo.module import Instruction, Module
from difftwin.ir.hlo.results import Position, Use, Value, positions_of
from difftwin.ir.hlo.shapes import Index


def reads(user: Instruction, index: Index) -> bool:
    """Whether `user` reads what its operand holds at `index`, and does not only pass it on."""
    if user.opcode in ("get-tuple-element", "copy"):
        return index == ()
    return user.opcode not in ("tuple", "domain")


def held_by(instruction: Instruction, held: Mapping[Position, Set[Value]]) -> set[Value]:
    return {value for position in positions_of(instruction) for value in held[position]}


def find_uses(module: Module, held: Mapping[Position, Set[Value]]) -> dict[Value, list[Use]]:
    uses: dict[Value, list[Use]] = {}
    for computation in module.computations:
        for user in computation.instructions:
            returned = held_by(user, held) if user is computation.root else set()
            for number, operand in enumerate(user.operands):
                for index in operand.shape.indices:
                    if returned or reads(user, index):
                        for value in held[Position(operand, index)]:
                            if reads(user, index) or value in returned:
                                uses.setdefault(value, []).append(Use(user, number, index))
    return uses

"""When an instruction may write its result over an operand that it reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from difftwin.ir.hlo.module import Alias, Instruction
from difftwin.ir.hlo.opcodes import ELEMENTWISE
from difftwin.ir.hlo.results import Dataflow, Position, Use, Value

_NEEDS_WORKSPACE = ('"__cublas$lt$matmul"', '"__cublas$lt$matmul$f8"')


def reads_elementwise(user: Instruction, number: int) -> bool:
    if user.opcode == "bitcast-convert":
        return user.shape.dimensions == user.operands[0].shape.dimensions
    if user.opcode == "dynamic-update-slice":
        return number == 0
    return user.opcode in ELEMENTWISE or user.opcode in ("map", "rng")


def flows_elementwise(parameter: Instruction, through_tuples: bool) -> bool:
    """Whether everything that a fusion computes from this parameter is computed element by element."""
    seen, stack = {parameter}, [(parameter, through_tuples)]
    while stack:
        current, tuples_pass = stack.pop()
        for user in current.parent.instructions:
            for number in (k for k, operand in enumerate(user.operands) if operand is current):
                following = [(user, tuples_pass)]
                if user.opcode == "fusion":
                    following.append((user.called[0].parameters[number], False))
                elif not (reads_elementwise(user, number) or (tuples_pass and user.opcode == "tuple")):
                    return False
                stack += [item for item in following if item[0] not in seen]
                seen.update(item[0] for item in following)
    return True


@dataclass
class Sharing:
    dataflow: Dataflow
    in_place: dict[Instruction, list[Alias]]
    overwrite_constants: bool
    flows_elementwise: Callable[[Instruction, bool], bool] = flows_elementwise

    def is_ignored(self, value: Value, user: Instruction) -> bool:
        """Whether a loop fusion takes the value and never reads it."""
        if user.opcode != "fusion" or user.attributes.get("kind") != "kLoop":
            return False
        uses = self.dataflow.uses()
        inner = [Position(user.called[0].parameters[u.operand], u.index) for u in uses[value] if u.instruction is user]
        return not any(parameter in uses for parameter in inner)

    def may_overwrite(self, value: Value, use: Use, result: Value) -> bool:
        """Whether `result` may take the storage of `value`, which its own instruction reads at `use`."""
        user = result.instruction
        operand = use.instruction.operands[use.operand]
        if user is not use.instruction or (operand.opcode == "constant" and not self.overwrite_constants):
            return False
        if user.attributes.get("custom_call_target") in _NEEDS_WORKSPACE and result.index == (1,):
            return False
        if operand.shape.at(use.index).physical != result.shape.physical:
            return False
        for alias in self.in_place[user]:
            if alias.output == result.index:
                if value in self.dataflow.values_at(user.operands[alias.input_number], alias.input_index):
                    return True
        numbers = [k for k, other in enumerate(user.operands) if other is operand]
        match user.opcode:
            case "fusion":
                return self._fusion_may_overwrite(user, Position(user.called[0].parameters[numbers[0]], use.index))
            case "while" | "conditional":
                return True
            case "dynamic-update-slice" | "scatter" | "set-dimension-size":
                return numbers == [0]
            case "triangular-solve":
                return numbers == [1]
            case "sort":
                only_user = all(other is user or operand not in other.operands for other in user.parent.instructions)
                return only_user and (len(user.operands) == 1 or numbers == list(result.index[:1]))
        return reads_elementwise(user, numbers[0])

    def _fusion_may_overwrite(self, fusion: Instruction, parameter: Position) -> bool:
        kind, root = fusion.attributes.get("kind"), fusion.called[0].root
        if kind == "kOutput" and root.opcode == "add":
            products = [operand for operand in root.operands if operand.opcode in ("dot", "convolution")]
            addend = 1 if products and products[0] is root.operands[0] else 0
            return bool(products) and self.dataflow.uses().get(parameter) == [Use(root, addend, ())]
        return self.flows_elementwise(parameter.instruction, kind in ("kLoop", "kInput"))

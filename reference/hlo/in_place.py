"""Which results are written into an operand's storage."""

from __future__ import annotations

from difftwin.ir.hlo.aliasing import declared_aliases
from difftwin.ir.hlo.module import Alias, Instruction, Module
from difftwin.ir.hlo.results import Position


def _built_in(instruction: Instruction) -> list[Alias]:
    count = len(instruction.operands)
    match instruction.opcode:
        case "dynamic-update-slice" | "set-dimension-size":
            return [Alias((), 0, ())]
        case "ragged-all-to-all":
            return [Alias((), 1, ())]
        case "scatter":
            return _operand_by_operand(count // 2)
        case "all-reduce-start" if "nvshmem" not in instruction.attributes.get("backend_config", "").lower():
            return _operand_by_operand(count)
        case "collective-permute" | "collective-permute-start" if "slice_sizes" in instruction.attributes:
            prefix = (1,) if instruction.opcode == "collective-permute-start" else ()
            return [
                Alias(prefix + index, 1, index) for index in instruction.operands[1].shape.indices if len(index) < 2
            ]
    return []


def _operand_by_operand(count: int) -> list[Alias]:
    return [Alias((), 0, ())] if count == 1 else [Alias((k,), k, ()) for k in range(count)]


def _origin(position: Position) -> Position:
    """Looks back through tuples, then `get-tuple-element`s, then bitcasts: once each, as XLA does."""
    instruction, index = position
    while instruction.opcode == "tuple" and index:
        instruction, index = instruction.operands[index[0]], index[1:]
    while instruction.opcode == "get-tuple-element":
        instruction, index = instruction.operands[0], (instruction.number, *index)
    while instruction.opcode == "bitcast" and not index:
        instruction = instruction.operands[0]
    return Position(instruction, index)


def _overwritten(position: Position, aliases: list[Alias]) -> Position | None:
    """The origin of what a position inside a fusion overwrites, by these aliases of its instruction."""
    instruction, index = position
    for alias in aliases:
        if alias.output == index:
            return _origin(Position(instruction.operands[alias.input_number], alias.input_index))
    return None


def _all_of(instruction: Instruction, discovered: dict[Instruction, list[Alias]]) -> list[Alias]:
    return [*_built_in(instruction), *discovered.get(instruction, []), *declared_aliases(instruction)]


def _discover(fusion: Instruction, discovered: dict[Instruction, list[Alias]]) -> list[Alias]:
    """The outputs of a fusion that come from an in-place operation on one of its parameters."""
    aliases = []
    for index in fusion.shape.indices:
        if not fusion.shape.at(index).is_tuple:
            # As in XLA, what a nested fusion only declares is not seen where it makes the output, but is below that.
            maker = _origin(Position(fusion.called[0].root, index))
            source = _overwritten(maker, discovered.get(maker.instruction, _all_of(maker.instruction, discovered)))
            if source and source.instruction.opcode == "fusion":
                source = _overwritten(source, _all_of(source.instruction, discovered))
            if source and source.instruction.opcode == "parameter":
                aliases.append(Alias(index, source.instruction.number, source.index))
    return aliases


def in_place_operands(module: Module) -> dict[Instruction, list[Alias]]:
    discovered: dict[Instruction, list[Alias]] = {}
    for instruction in module.instructions():
        if instruction.opcode == "fusion":
            discovered[instruction] = _discover(instruction, discovered)
    return {instruction: _all_of(instruction, discovered) for instruction in module.instructions()}

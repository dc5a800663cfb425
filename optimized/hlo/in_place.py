"""The results that overwrite an operand, as offsets among each instruction's positions."""

from __future__ import annotations

from collections.abc import Iterable

from difftwin.ir.hlo.aliasing import declared_aliases
from difftwin.ir.hlo.module import Instruction

Overwrite = tuple[int, int, int]
"""The offset of a result, the number of the operand that it overwrites, and the offset within that operand."""

_IN_PLACE = frozenset(
    """dynamic-update-slice set-dimension-size scatter all-reduce-start ragged-all-to-all collective-permute
    collective-permute-start fusion""".split()
)


def _by_opcode(instruction: Instruction) -> list[Overwrite]:
    opcode, shape = instruction.opcode, instruction.shape
    if opcode.startswith("collective-permute"):
        if "slice_sizes" not in instruction.attributes:
            return []
        at = shape.starts[1] if opcode.endswith("start") else 0
        return [(at + offset, 1, offset) for offset in [0, *instruction.operands[1].shape.starts]]
    if opcode == "all-reduce-start" and "nvshmem" in instruction.attributes.get("backend_config", "").lower():
        return []
    if opcode in ("scatter", "all-reduce-start") and shape.is_tuple and len(instruction.operands) > 1:
        return [(offset, number, 0) for number, offset in enumerate(shape.starts)]
    return [(0, 1 if opcode == "ragged-all-to-all" else 0, 0)]


def _look_back(instruction: Instruction, offset: int) -> tuple[Instruction, int]:
    """Through tuples, then elements of tuples, then bitcasts. XLA goes through each kind once, so we do too."""
    while offset and instruction.opcode == "tuple":
        number = instruction.shape.indices[offset][0]
        instruction, offset = instruction.operands[number], offset - instruction.shape.starts[number]
    while instruction.opcode == "get-tuple-element":
        whole = instruction.operands[0]
        instruction, offset = whole, offset + whole.shape.starts[instruction.number]
    while not offset and instruction.opcode == "bitcast":
        instruction = instruction.operands[0]
    return instruction, offset


def overwrites(instructions: Iterable[Instruction]) -> dict[Instruction, list[Overwrite]]:
    """Has an entry for each instruction that overwrites something. Callees must come before callers."""
    found: dict[Instruction, list[Overwrite]] = {}
    # What a fusion sees of the instruction that makes its output: of a nested fusion, not what that only declares.
    visible: dict[Instruction, list[Overwrite]] = {}
    updating = set()

    def source_of(
        known: dict[Instruction, list[Overwrite]], instruction: Instruction, offset: int
    ) -> tuple[Instruction, int] | None:
        targets = ((instruction.operands[k], inner) for at, k, inner in known.get(instruction, ()) if at == offset)
        return next((_look_back(*target) for target in targets), None)

    def of_fusion(fusion: Instruction) -> list[Overwrite]:
        pairs = []
        for offset, index in enumerate(fusion.shape.indices):
            source = source_of(visible, *_look_back(fusion.called[0].root, offset))
            if source and source[0].opcode == "fusion":
                source = source_of(found, *source)
            if source and source[0].opcode == "parameter" and not fusion.shape.at(index).is_tuple:
                pairs.append((offset, source[0].number, source[1]))
        return pairs

    for instruction in [
        i for i in instructions if i.opcode in _IN_PLACE or "output_to_operand_aliasing" in i.attributes
    ]:
        opcode = instruction.opcode
        if opcode == "fusion":
            own = of_fusion(instruction) if instruction.called[0] in updating else []
        else:
            own = _by_opcode(instruction) if opcode in _IN_PLACE else []
        pairs = own + [
            (instruction.shape.offset(output), number, instruction.operands[number].shape.offset(index))
            for output, number, index, _ in declared_aliases(instruction)
        ]
        if pairs:
            found[instruction] = pairs
            visible[instruction] = own if opcode == "fusion" else pairs
            updating.add(instruction.parent)
    return found

"""The transfer rules: for each position, whether it defines a value, or else which positions flow into it."""

from __future__ import annotations

from dataclasses import dataclass

from difftwin.ir.hlo.callgraph import CallGraph, CallSite
from difftwin.ir.hlo.module import Instruction
from difftwin.ir.hlo.results import Position
from difftwin.ir.hlo.shapes import Index

Sources = list[Position] | None
"""None where the position defines a value."""


@dataclass
class Flow:
    graph: CallGraph
    bitcast_defines_value: bool = False

    def callers(self, parameter: Instruction) -> list[CallSite]:
        """The call sites whose operands reach a parameter. Nothing reaches one in a fusion or a reducer."""
        return [] if parameter.parent in self.graph.embedded else self.graph.sites[parameter.parent]

    def is_merge(self, instruction: Instruction) -> bool:
        """Whether SSA form starts with a phi at each of the instruction's positions."""
        if instruction.opcode == "parameter":
            return any(site.caller.opcode in ("while", "conditional") for site in self.callers(instruction))
        return instruction.opcode in ("while", "conditional")

    def sources(self, position: Position) -> Sources:
        instruction, index = position
        operands = instruction.operands
        match instruction.opcode:
            case "tuple" if index:
                return [Position(operands[index[0]], index[1:])]
            case "get-tuple-element":
                return [Position(operands[0], (instruction.number, *index))]
            case "bitcast" if not self.bitcast_defines_value:
                return [Position(operands[0], index)]
            case "copy" if index:
                return [Position(operands[0], index)]
            case "opt-barrier" | "domain" | "add-dependency" | "all-reduce-done":
                return [Position(operands[0], index)]
            case "select" | "tuple-select" if index:
                return [Position(operands[1], index), Position(operands[2], index)]
            case "call" | "conditional":
                return [Position(callee.root, index) for callee in instruction.called]
            case "while":
                return _loop_state(instruction, index)
            case "parameter" if self.callers(instruction):
                return [source for site in self.callers(instruction) for source in _passed(site, position)]
        return _asynchronous_sources(position)


def _loop_state(loop: Instruction, index: Index) -> list[Position]:
    _, body = loop.called
    return [Position(loop.operands[0], index), Position(body.root, index)]


def _passed(site: CallSite, parameter: Position) -> list[Position]:
    """What one call site passes to a parameter. Unlike in XLA, each branch of a conditional is a site."""
    if site.caller.opcode == "while":
        return _loop_state(site.caller, parameter.index)
    number = site.slot + 1 if site.caller.opcode == "conditional" else parameter.instruction.number
    return [Position(site.caller.operands[number], parameter.index)]


def _asynchronous_sources(position: Position) -> Sources:
    """As in XLA, which leaves a few positions of tuple-shaped transfers with no value at all."""
    instruction, index = position
    operands = instruction.operands
    match instruction.opcode, index:
        case "send", (0, *rest):
            return [Position(operands[0], tuple(rest))]
        case "recv-done", (0, *_):
            return [Position(operands[0], index)]
        case "copy-start", (1,):
            return [Position(operands[0])]
        case "copy-done", ():
            return [Position(operands[0], (0,))]
        case ("copy-start", (_, _, *_)) | ("copy-done", _):
            return []
        case "async-start", (0, number, *rest) if not position.shape.is_tuple:
            return [Position(operands[number], tuple(rest))]
        case "async-start", (1, *rest) if not position.shape.is_tuple:
            return [Position(instruction.called[0].root, tuple(rest))]
        case "async-update", (0 | 1, *_) if not position.shape.is_tuple:
            return [Position(operands[0], index)]
        case "async-done" | "all-gather-done" | "collective-permute-done", _ if not position.shape.is_tuple:
            return [Position(operands[0], (1, *index))]
        case "all-gather-start" | "collective-permute-start", (0, *rest):
            if position.shape.is_tuple:
                return [] if instruction.opcode == "collective-permute-start" else None
            if len(operands) == 1 or "slice_sizes" in instruction.attributes:
                return [Position(operands[0], tuple(rest))]
            return [Position(operands[rest[0]], tuple(rest[1:]))]
    return None

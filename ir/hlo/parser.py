"""Reads the text of one module.

Almost every line that XLA prints matches one regular expression, and its shape and attributes have been seen before.
Any other line is read again piece by piece, which is also where every error message comes from.
Unlike XLA, the reader accepts an operand or a callee that is defined further down, and keeps names as written.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..collector import collector_paused
from ..errors import InputError, did_you_mean, excerpt
from .aliasing import parse_aliases
from .inference import UNKNOWN
from .linker import Loose, link
from .module import NO_ATTRIBUTES, Computation, Instruction, Module
from .opcodes import CALLEE_ROLES, LIST_ROLES
from .scanner import INDEX_COMMENT, NAME, Scanner, parse_shape
from .shapes import Shape
from .verifier import InvalidModule, verify

_USUAL_LINE = re.compile(
    rf"\s*+(ROOT )?%?({NAME}) = ([^ (\n]++|\((?:[^)\n]++|\)(?! [a-z]))*+\)) ([a-z][a-z0-9-]*+)"
    r"\(([^()\[\"\n]*+)\)(,[^\n]*+)?\n(?=[ \t]*+[%\w}])"
)
_USUAL_HEADER = re.compile(rf"\s*+(ENTRY )?%?({NAME}) (?:\([^\n{{}}/\"]*\) )?(?:-> [^\n{{}}/\"]*)?\{{\n")
_USUAL_END = re.compile(r"\s*+\}\n\s*+(?=[%\w])")
_SOURCE_TABLES = re.compile(
    r"(?:\s*(?:FileNames|FunctionNames|FileLocations|StackFrames)[ \t]*(?:\n\s*\d+\s+[\"{][^\n]*)*+(?=\n))+"
)
_NAMES = re.compile(rf"\{{\s*(?:%?{NAME}\s*(?:,\s*%?{NAME}\s*)*)?\}}")
_NAME = re.compile(rf"%?({NAME})")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_NUMBER = re.compile(r"[0-9]{1,9}")
_ONLY_INDEX = re.compile(r", index=([0-9]{1,9})")
_STRUCTURAL = frozenset([*CALLEE_ROLES, "control-predecessors", "index"])


class _Attributes(NamedTuple):
    """An instruction's attributes, with those that shape the graph taken out."""

    kept: dict[str, str]
    shapes_graph: bool = False
    element: int | None = None
    without_index: dict[str, str] = {}  # noqa: RUF012
    roles: tuple[str, ...] = ()
    callees: tuple[str, ...] = ()
    control: tuple[str, ...] = ()


def _names(key: str, value: str, several: bool) -> list[str]:
    value = _COMMENT.sub("", value) if "/" in value else value
    if not (_NAMES if several else _NAME).fullmatch(value):
        raise InputError(f"{key} needs {'names in braces' if several else 'a name'}, not {excerpt(value)}")
    return _NAME.findall(value)


def _sort_attributes(written: dict[str, str]) -> _Attributes:
    if _STRUCTURAL.isdisjoint(written):
        return _Attributes(written)
    roles: list[str] = []
    callees: list[str] = []
    for role in [role for role in CALLEE_ROLES if role in written]:
        names = _names(role, written.pop(role), role in LIST_ROLES)
        roles += [role] * len(names)
        callees += names
    control = written.pop("control-predecessors", None)
    index = written.get("index", "")
    return _Attributes(
        written,
        bool(callees or control),
        int(index) if _NUMBER.fullmatch(index) else None,
        {key: value for key, value in written.items() if key != "index"} if index else written,
        tuple(roles),
        tuple(callees),
        tuple(dict.fromkeys(_names("control-predecessors", control, True))) if control else (),
    )


class _Parser(Scanner):
    def __init__(self, text: str, file: str | None, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self.loose = Loose()
        self.last_brace = text.rfind("}")
        self.shapes: dict[str, Shape] = {}
        self.tails: dict[str | None, _Attributes] = {None: _Attributes({})}

    def module(self) -> Module:
        name, header, header_offset = "module", {}, self.skip()
        if self.take_keyword("HloModule"):
            name = self.name("the module's name")
            header = self.attributes()
        tables = _SOURCE_TABLES.match(self.text, self.skip())
        self.at = tables.end() if tables else self.at
        computations: dict[str, Computation] = {}
        entry = None
        while not computations or not self.at_end():
            computation, is_entry = self.computation()
            if computations.setdefault(computation.name, computation) is not computation:
                self.fail(f"a second computation is named {excerpt(computation.name)}", computation.text_offset)
            if is_entry and entry:
                self.fail(f"a second computation is marked ENTRY, after {excerpt(entry.name)}", computation.text_offset)
            entry = computation if is_entry else entry
        scheduled = header.pop("is_scheduled", "false")
        if scheduled not in ("true", "false"):
            self.fail(f"is_scheduled must be true or false, not {excerpt(scheduled)}", header_offset)
        module = Module(name, list(computations.values()), entry or computation, scheduled == "true")
        module.source_tables = tables[0].strip() if tables else ""
        try:
            module.aliases = list(parse_aliases(header.pop("input_output_alias", "{}")))
            module.attributes = header
            link(module, self.loose)
            verify(module, linked=True)
        except InputError as error:
            culprit = error.culprit if isinstance(error, InvalidModule) else None
            self.fail(error.cause, culprit.text_offset if culprit else header_offset)
        return module

    def computation(self) -> tuple[Computation, bool]:
        if header := _USUAL_HEADER.match(self.text, self.at):
            is_entry, name, start, self.at = bool(header[1]), header[2], header.start(2), header.end()
        else:
            is_entry, start, name = self.take_keyword("ENTRY"), self.skip(), self.name("a computation")
            if self.sees("("):
                self.bracketed()
            if self.take("->"):
                self.shape()
            self.need("{", f"to open the computation {excerpt(name)}")
        named: dict[str, Instruction] = {}
        roots: list[Instruction] = []
        attributes = NO_ATTRIBUTES
        while True:
            self.usual_lines(named, roots)
            if end := _USUAL_END.match(self.text, self.at):
                self.at = end.end()
                break
            if self.take("}"):
                attributes = self.attributes()
                break
            if self.at > self.last_brace:
                self.fail(f"the text is cut off inside the computation {excerpt(name)}", len(self.text.rstrip()))
            self.any_instruction(named, roots)
        if not named:
            self.fail(f"the computation {excerpt(name)} has no instruction", start)
        if len(roots) > 1:
            self.fail(f"a second instruction is marked ROOT, after {excerpt(roots[0].name)}", roots[1].text_offset)
        computation = Computation(name, list(named.values()), roots[0] if roots else None)
        computation.attributes, computation.text_offset = attributes, start
        if self.loose.edges:
            self.resolve_edges(computation, named)
        return computation, is_entry

    def usual_lines(self, named: dict[str, Instruction], roots: list[Instruction]) -> None:
        """Reads lines for as long as they are as XLA prints them, and stops before the first that is not."""
        text, at, shapes, tails, match = self.text, self.at, self.shapes, self.tails, _USUAL_LINE.match
        while line := match(text, at):
            is_root, name, shape_text, opcode, inside, tail = line.groups()
            try:
                shape = shapes.get(shape_text) or shapes.setdefault(shape_text, parse_shape(shape_text))
                attributes = tails.get(tail) or self.new_tail(tail)
                instruction = Instruction(name, opcode, shape, (), attributes[0], line.start(2))
                if opcode == "parameter":
                    if not _NUMBER.fullmatch(inside):
                        break
                    instruction.number = int(inside)
                elif opcode == "constant":
                    if "/" in inside or inside.count("{") != inside.count("}") or not inside.strip():
                        break
                    instruction.literal = inside.strip()
                elif inside:
                    if "/" in inside:
                        inside = INDEX_COMMENT.sub("", inside)
                    instruction.operands = [named[operand] for operand in inside.replace("%", "").split(", ")]
                if name in named:
                    break
                if attributes[1] or opcode == "get-tuple-element":
                    if attributes.control:
                        instruction.control_predecessors = tuple([named[other] for other in attributes.control])
                    self.apply(instruction, attributes)
            except (KeyError, InputError):
                break
            named[name] = instruction
            if is_root:
                roots.append(instruction)
            at = line.end()
        self.at = at

    def new_tail(self, tail: str) -> _Attributes:
        if only_index := _ONLY_INDEX.fullmatch(tail):  # A wide loop has thousands of these, all different.
            attributes = self.tails[tail] = _Attributes({"index": only_index[1]}, False, int(only_index[1]))
            return attributes
        scanner = Scanner(tail)
        written = scanner.attributes()
        if scanner.at != len(tail):
            raise KeyError(tail)
        attributes = self.tails[tail] = _sort_attributes(written)
        return attributes

    def apply(self, instruction: Instruction, attributes: _Attributes) -> None:
        if instruction.opcode == "get-tuple-element":
            if attributes.element is None:
                raise InputError("get-tuple-element needs index=N, where N is 0 or more")
            instruction.number = attributes.element
            instruction.attributes = attributes.without_index
        if attributes.callees:
            instruction.roles = attributes.roles
            self.loose.callees[instruction] = attributes.callees

    def any_instruction(self, named: dict[str, Instruction], roots: list[Instruction]) -> None:
        is_root = self.take_keyword("ROOT")
        start, name = self.skip(), self.name("an instruction or '}'")
        if name in named:
            self.fail(f"a second instruction of this computation is named {excerpt(name)}", start)
        self.need("=", f"after the name {excerpt(name)}")
        shape = self.shape() if self.sees_shape() else UNKNOWN
        instruction = Instruction(name, self.name("an opcode"), shape, text_offset=start)
        if not self.sees("("):
            self.expected(f"'(' after the opcode {excerpt(instruction.opcode)}")
        operands = self.arguments(instruction)
        tail_start = self.at
        written = self.attributes()
        try:
            attributes = _sort_attributes(written)
            instruction.attributes = attributes.kept
            self.apply(instruction, attributes)
        except InputError as error:
            self.fail(error.cause, tail_start)
        self.loose.edges[instruction] = (operands, [(other, tail_start, None) for other in attributes.control])
        self.loose.shapeless |= shape is UNKNOWN
        named[name] = instruction
        if is_root:
            roots.append(instruction)

    def arguments(self, instruction: Instruction) -> list[tuple[str, int, Shape | None]]:
        """Reads what stands in an instruction's parentheses, and returns each operand's name, place and type."""
        start = self.at
        if instruction.opcode in ("constant", "parameter"):
            inside = _COMMENT.sub(" ", self.bracketed()).strip()
            if instruction.opcode == "parameter" and _NUMBER.fullmatch(inside):
                instruction.number = int(inside)
            elif instruction.opcode == "parameter":
                self.fail(f"a parameter needs its number, not {excerpt(inside)}", start + 1)
            elif not inside and 0 not in instruction.shape.dimensions and not instruction.shape.is_tuple:
                self.fail("a constant needs its value", start + 1)
            else:
                instruction.literal = " ".join(inside.split())
            return []
        self.at += 1
        operands: list[tuple[str, int, Shape | None]] = []
        while not self.take(")"):
            if operands:
                self.need(",", "or ')' after an operand")
            shape = self.shape() if self.sees_shape() else None
            offset = self.skip()
            operands.append((self.name("an operand's name"), offset, shape))
        return operands

    def resolve_edges(self, computation: Computation, named: dict[str, Instruction]) -> None:
        for instruction, (operands, control) in self.loose.edges.items():
            for kind, references in (("operand", operands), ("control predecessor", control)):
                for name, offset, written in references:
                    if name not in named:
                        others = [other for other in named if other != instruction.name]
                        self.fail(f"unknown {kind} {excerpt(name)}{did_you_mean(name, others)}", offset)
                    shape = named[name].shape
                    if written and shape is not UNKNOWN and not written.compatible(shape):
                        cause = f"{excerpt(name)} has the shape {excerpt(shape.text)}, not {excerpt(written.text)}"
                        self.fail(cause, offset)
                    if named[name].text_offset >= instruction.text_offset:
                        self.loose.unsorted[computation] = None
            instruction.operands = [named[name] for name, _, _ in operands]
            instruction.control_predecessors = tuple(named[name] for name, _, _ in control)
        self.loose.edges.clear()


def parse_bare_module(text: str, file: str | None = None, first_line: int = 1) -> Module:
    """Reads and verifies text that is exactly one module."""
    with collector_paused():
        return _Parser(text, file, first_line).module()

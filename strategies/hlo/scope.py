"""A computation under construction, and how to come by a value of any shape in it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from difftwin.ir.hlo.builder import ModuleBuilder
from difftwin.ir.hlo.module import Computation, Instruction
from difftwin.ir.hlo.shapes import S32, TOKEN, Shape, array_shape, tuple_shape

from ..choices import Choices

VECTOR = array_shape("f32", [4])
SCALAR = array_shape("f32")
HALF = array_shape("f32", [2])
SQUARE = array_shape("f32", [2, 2])
SQUARE_BY_COLUMNS = array_shape("f32", [2, 2], layout="0,1")

Step = Callable[["Scope"], object]


@dataclass
class Plan:
    """What all computations of one module have in common."""

    choices: Choices
    features: Collection[str]
    operations: Collection[str] | None
    budget: int
    """How many more instructions may be started. Whatever has been started is finished, so this can go negative."""
    steps: list[Step] = field(default_factory=list)
    nesting_steps: list[Step] = field(default_factory=list)
    builder: ModuleBuilder = field(default_factory=ModuleBuilder)
    reusable: list[Computation] = field(default_factory=list)
    reducers: list[Computation] = field(default_factory=list)
    channels: int = 0

    def allows(self, *opcodes: str) -> bool:
        return self.operations is None or all(opcode in self.operations for opcode in opcodes)

    def sometimes(self, feature: str, percent: int) -> bool:
        return feature in self.features and self.choices.chance(percent)

    def channel(self) -> str:
        self.channels += 1
        return str(self.channels)

    def any_shape(self, depth: int = 0) -> Shape:
        if depth < (3 if "nested_tuples" in self.features else 1) and self.sometimes("tuples", 50 - 10 * depth):
            return tuple_shape(self.any_shape(depth + 1) for _ in range(self.width()))
        return self.choices.pick([VECTOR, VECTOR, VECTOR, SCALAR])

    def width(self) -> int:
        return 0 if self.sometimes("empty_tuples", 15) else self.choices.between(1, 4)


class Scope:
    def __init__(self, plan: Plan, name: str, parameters: Sequence[Shape], depth: int, embedded: bool = False) -> None:
        self.plan = plan
        self.choices = plan.choices
        self.depth = depth
        self.embedded = embedded
        """Inside a reducer or a fusion, where sharing a callee with the main program would be unsupported."""
        self.builder = plan.builder.computation(name)
        self.pool: list[Instruction] = []
        """The instructions that later ones may use."""
        self.pending: list[Callable[[], object]] = []
        """The second halves of asynchronous pairs."""
        self.parameters = [self.add("parameter", shape=shape, number=k) for k, shape in enumerate(parameters)]

    def inner(self, name: str, *parameters: Shape) -> Scope:
        return Scope(self.plan, name, parameters, self.depth + 1, self.embedded)

    def hidden(self, opcode: str, *operands: Instruction, **details: Any) -> Instruction:
        """Adds an instruction that only the caller will use."""
        self.plan.budget -= 1
        earlier = self.builder.instructions
        if opcode != "parameter" and earlier and self.plan.sometimes("control_edges", 10):
            details["after"] = [self.choices.recent(earlier)]
        return self.builder.op(opcode, *operands, **details)

    def add(self, opcode: str, *operands: Instruction, **details: Any) -> Instruction:
        self.pool.append(self.hidden(opcode, *operands, **details))
        return self.pool[-1]

    def constant(self, shape: Shape) -> Instruction:
        self.plan.budget -= 1
        value = self.plan.budget % (2 if shape.element_type == "pred" else 3 if shape == S32 else 7)
        self.pool.append(self.builder.constant(value, shape))
        return self.pool[-1]

    def element(self, whole: Instruction, k: int) -> Instruction:
        return self.add("get-tuple-element", whole, number=k)

    def anything(self) -> Instruction:
        return self.choices.recent(self.pool) if self.pool else self.constant(VECTOR)

    def any_tuple(self) -> Instruction:
        tuples = [each for each in self.pool if each.shape.elements]
        return self.choices.recent(tuples) if tuples else self.add("tuple", self.anything())

    def value(self, shape: Shape) -> Instruction:
        """An instruction of this shape: one that exists, an element of one that exists, or a new one."""
        found: list[tuple[Instruction, bool]] = []
        for each in self.pool[-40:]:
            if each.shape.logical == shape.logical:
                found.append((each, False))
            elif each.shape.is_tuple and shape.logical in each.shape.logical:
                found.append((each, True))
        if found and not (shape.is_tuple and self.choices.chance(40)):
            chosen, is_inside = self.choices.recent(found)
            while is_inside:
                elements = chosen.shape.elements
                holders = [k for k, element in enumerate(elements) if shape.logical in element.logical]
                if not holders:  # The text of one shape can also be found across the elements of another.
                    return self.new(shape)
                chosen = self.element(chosen, self.choices.pick(holders))
                is_inside = chosen.shape.logical != shape.logical
            return chosen
        return self.new(shape)

    def new(self, shape: Shape) -> Instruction:
        if shape.is_tuple:
            return self.add("tuple", *self.values(shape.elements))
        return (
            self.add("after-all")
            if shape == TOKEN
            else self.constant(array_shape(shape.element_type, shape.dimensions))
        )

    def values(self, shapes: Sequence[Shape]) -> list[Instruction]:
        if len(shapes) <= 8:
            return [self.value(shape) for shape in shapes]
        few = {shape: [self.value(shape) for _ in range(3)] for shape in dict.fromkeys(shapes)}
        lanes = self.choices.seeded()
        return [lanes.pick(few[shape]) for shape in shapes]

    def changed(self, old: Instruction) -> Instruction:
        """A new value of the same shape, computed from `old` where that is possible."""
        if old.shape.element_type == "f32" and self.plan.allows("negate"):
            return self.add("negate", old)
        return self.new(old.shape)

    def writable(self, shape: Shape) -> Instruction:
        """An operand for an in-place operation. A private copy is free of conflicts, and those need testing too."""
        chosen = self.value(shape)
        return self.changed(chosen) if self.choices.chance(30) else chosen

    def grow(self, keep_going: int) -> None:
        """Asks "one more?" before each step, so that deleting a step's decisions leaves the rest as they were."""

        def one_step() -> bool:
            if self.plan.budget <= 0 or not self.choices.chance(keep_going):
                return False
            if self.pending and self.choices.chance(35):
                self.pending.pop(0)()
            elif self.plan.nesting_steps and self.depth < 6 and self.choices.chance(self._nesting_chance()):
                self.choices.pick(self.plan.nesting_steps)(self)
            else:
                self.choices.pick(self.plan.steps)(self)
            return True

        while self.choices.together(one_step):
            pass

    def _nesting_chance(self) -> int:
        return 60 if "deep_nesting" in self.plan.features else max(30 - 8 * self.depth, 0)

    def finish(self, root: Instruction | None = None) -> Computation:
        while self.pending:
            self.pending.pop(0)()
        root = root or (self.anything() if self.plan.sometimes("dead_code", 40) or not self.pool else self.pool[-1])
        return self.builder.finish(root)

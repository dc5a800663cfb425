"""The planted faults: mistakes of the kind that a cache or a smarter worklist brings, as patches to `optimized/`."""

from __future__ import annotations

from typing import NamedTuple

Patch = tuple[str, str, str]
"""A file, a piece of text that it holds exactly once, and what to put in its place."""


class Fault(NamedTuple):
    name: str
    task: str
    description: str
    patches: tuple[Patch, ...]


def _in(task: str, file: str, *faults: tuple[str, ...]) -> list[Fault]:
    """Each fault is a name, a description, and then old and new text in turn."""
    return [
        Fault(
            name, task, description, tuple((file, old, new) for old, new in zip(texts[::2], texts[1::2], strict=True))
        )
        for name, description, *texts in faults
    ]


# fmt: off
_DATAFLOW = [
    *_in("dataflow", "hlo/worklists.py",
        ("never-dequeued", "An item is never taken out of the set of those already queued.",
         "        queued.remove(phi)\n", ""),
        ("back-edge-not-revisited", "A phi keeps its first label, though an input had none yet.",
         "unsure[phi] = inputs", "pass"),
        ("news-lost-when-queued", "New values for an item that is already queued are not passed on.",
         "news[reader] |= unseen", "pass"),
        ("stale-replacement", "When a phi turns out to be needed, those that copied it keep its old value.",
         "subtree.append(reader)", "pass"),
    ),
    *_in("dataflow", "hlo/graph.py",
        ("second-branch-missed", "When two branches take the same operand, the second is not given it.",
         "for branch, operand in pairs]", "for operand, branch in {o: b for b, o in reversed(list(pairs))}.items()]"),
        ("condition-not-revisited", "A loop's condition sees only the initial state.",
         "[(callee.parameters[0], state) for callee in caller.called]",
         "[(callee.parameters[0], state[: k + 1]) for k, callee in enumerate(caller.called)]"),
        ("loop-always-runs", "A loop's result leaves out the case of no trips.",
         "passed[caller] = state", "passed[caller] = state[1:]"),
        ("last-caller-wins", "A computation with several callers keeps the operands of one.",
         "passed.setdefault(parameter, []).extend(rows)", "passed[parameter] = list(rows)"),
        ("fourth-branch-missed", "Only three branches reach a conditional's result.",
         "[self.nodes(branch.root) for branch in caller.called]",
         "[self.nodes(branch.root) for branch in caller.called[:3]]"),
        ("deep-copy", "A copy of a tuple defines its elements too.",
         "self._put(here + 1, self.nodes(instruction.operands[0])[1:])", "pass"),
        ("nested-element-offset", "An element's offset ignores the size of nested tuples before it.",
         "operand.shape.starts[instruction.number]", "instruction.number + 1"),
        ("index-wraps-at-32", "A tuple index is kept in five bits.",
         "operand.shape.starts[instruction.number]", "operand.shape.starts[instruction.number % 32]"),
        ("bitcast-flag-ignored", "A bitcast forwards its operand even when it should define a value.",
         "_RULES if bitcast_defines_value else ", ""),
        ("select-first-only", "A select of tuples holds only its first choice.",
         "for each in instruction.operands[1:]]", "for each in instruction.operands[1:2]]"),
        ("domain-defines", "A domain defines new values.",
         '    "domain": Graph._forward,\n', ""),
        ("copy-done-takes-source", "A copy-done gives the source of the copy, not its destination.",
         "[self.nodes(instruction.operands[0])[1], ", "[self.nodes(instruction.operands[0])[2], "),
        ("async-update-defines", "An async-update does not pass the result on.",
         "inputs.count + result.count", "inputs.count"),
        ("call-in-reducer-flows", "Values flow into a computation that a reducer calls.",
         " or caller.parent in embedded:", ":", "if caller.parent not in embedded:", "if True:"),
        ("third-loop-has-no-back-edge", "The back edge of a loop inside two others is missed.",
         "self.nodes(caller.called[1].root)]",
         "self.nodes(caller.operands[0] if any(a.opcode == b.opcode == 'while' and a.called[1] is b.parent"
         " and b.called[1] is caller.parent for a in self.callers for b in self.callers) else caller.called[1].root)]"),
    ),
    *_in("dataflow", "hlo/dataflow.py",
        ("only-trivial-phis", "A phi is removed only if its inputs are itself and one other value.",
         "        for union, values in unions.items():\n",
         "        reached = {phi: inputs for phi, inputs in phis if label[phi] != NOTHING}\n"
         "        now = {phi: phi for phi in reached}\n"
         "        for _ in range(9):\n"
         "            now |= {p: label[p] for p in now if len({p, *(now.get(s, s) for s in reached[p])}) <= 2}\n"
         "        for phi in now:\n"
         "            label[phi] = now[phi]\n"
         "        for union, values in unions.items():\n"),
        ("root-is-no-use", "A root tuple does not count as a use of its elements.",
         "if user is computation.root and reads is not None", "if False"),
        ("last-is-root", "The last instruction is taken for the root.",
         "self.held_anywhere(self.module.entry.root)", "self.held_anywhere(self.module.entry.instructions[-1])"),
        ("repeated-operand-one-use", "An instruction that takes one operand twice has one use of it.",
         "enumerate(user.operands):", "[(user.operands.index(o), o) for o in dict.fromkeys(user.operands)]:"),
    ),
]

_ALIAS = [
    *_in("alias", "hlo/in_place.py",
        ("scatter-not-in-place", "The in-place rule for scatter is missing.",
         "set-dimension-size scatter ", "set-dimension-size "),
        ("fusion-not-in-place", "A fusion that ends in an update is not in place.",
         "updating.add(instruction.parent)", "pass"),
        ("bitcast-hides-update", "A bitcast inside a fusion hides an in-place update.",
         'instruction.opcode == "bitcast"', "False"),
        ("variadic-first-only", "Only the first array of a variadic operation is updated in place.",
         "in enumerate(shape.starts)]", "in enumerate(shape.starts[:1])]"),
        ("declared-alias-ignored", "output_to_operand_aliasing is ignored.",
         "in declared_aliases(instruction)", "in ()"),
    ),
    *_in("alias", "hlo/alias.py",
        ("condition-has-own-buffer", "A loop's condition does not share the loop's buffers.",
         ", condition.parameters[0]]", "]"),
        ("first-branch-only", "Only the first branch writes a conditional's result in place.",
         "for branch in caller.called]", "for branch in caller.called[:1]]"),
        ("module-alias-ignored", "input_output_alias is ignored.",
         "in module.aliases:", "in ():"),
        ("union-moves-one", "Joining two buffers moves only one value of the smaller.",
         "for value in theirs:", "for value in theirs[:1]:"),
    ),
]

_INTERFERENCE = [
    *_in("interference", "hlo/timeline.py",
        ("live-range-ends-early", "In a schedule, a use counts as before the instruction just ahead of it.",
         "        if earlier >= later:",
         "        if self._sequential and earlier == later + 1:\n            return True\n"
         "        if earlier >= later:"),
        ("live-range-ends-late", "In a schedule, a live range lasts one instruction too long.",
         "return a is not computation.root and", "return later > earlier + 1 and a is not computation.root and"),
        ("root-is-ordinary", "A root that is not last counts as finished before what follows it.",
         "return a is not computation.root and ", "return "),
    ),
    *_in("interference", "hlo/reachability.py",
        ("control-edges-ignored", "The dependency ordering knows only operands.",
         ", *instruction.control_predecessors)", ",)"),
        ("not-transitive", "Reachability stops after one edge.",
         "bits |= rows[needed - start]", "bits |= 1 << needed - start"),
    ),
    *_in("interference", "hlo/sharing.py",
        ("constants-overwritten", "An instruction may overwrite a constant.",
         'operand.opcode == "constant"', "False"),
        ("any-fusion-overwrites", "A fusion that moves elements may still overwrite its operand.",
         "return body.parameters[number] not in ", "return True or "),
        ("addend-not-overwritten", "An output fusion may not accumulate into its addend.",
         "(body.root, 1 - product)", "(body.root, product)"),
        ("shapes-not-compared", "A result may overwrite an operand of another shape.",
         "operand.shape.at(use.index).physical != result.shape.physical", "False"),
    ),
    *_in("interference", "hlo/live_ranges.py",
        ("branches-not-exclusive", "A use in a later branch counts as too late.",
         "return _OTHER_BRANCH if", "return _NEITHER if"),
        ("operand-dies-in-condition", "A loop's condition may overwrite the loop's operand.",
         "if writer is not user.called[0].parameters[0] and", "if False and"),
        ("returned-value-dies", "A value that a computation returns may be overwritten inside it.",
         "for computation in a.returned_by)", "for computation in ())"),
        ("inputs-not-first", "An entry parameter is defined where it is written, not before all else.",
         "if a.is_input:", "if False:"),
    ),
    *_in("interference", "hlo/interference.py",
        ("neighbours-only", "Only values that are next to each other in definition order are compared.",
         "active = [*still_active, current]", "active = [current]"),
    ),
]

_MASK = [
    *_in("mask", "masks/shuffle.py",
        ("concat-stale", "concat is cached with the mask, and stays when an operand is replaced.",
         '("_bits",)', '("_bits", "_undef")',
         "    def mask_changed(self) -> None:\n",
         "    def mask_changed(self) -> None:\n        self._undef = self.undef\n",
         "not (self.undef[0] or self.undef[1])", "not any(self._undef)"),
        ("cache-survives-commute", "The attributes are not worked out again after a commute.",
         "    def changes_length(",
         "    def commute(self):\n        bits = self._bits\n        super().commute()\n        self._bits = bits\n\n"
         "    def changes_length("),
        ("cache-survives-set-mask", "The attributes are kept if the new mask starts as the old one did.",
         "    def changes_length(",
         "    def set_mask(self, mask):\n        bits, old = self._bits, self.mask\n        super().set_mask(mask)\n"
         "        self._bits = bits if old[0] == mask[0] else self._bits\n\n    def changes_length("),
        ("scalable-as-fixed", "A scalable vector is treated as a fixed one.",
         "self.mask, self.scalable)", "self.mask, False)"),
        ("commute-moves-poison", "Commuting shifts the poison marker like a lane.",
         "v + n if v >= 0 else v for", "v + n for"),
        ("index-in-eight-bits", "The start of a splice is stored in eight bits.",
         "packed.NUMBER if self._bits & packed.SPLICE", "255 if self._bits & packed.SPLICE"),
    ),
    *_in("mask", "masks/attributes.py",
        ("poison-first-lane", "The splat test reads the first lane even if it is poison.",
         "low == high == side", "mask[0] == high == side"),
        ("lane-set-overflows", "The set of lanes seen is a 64-bit word.",
         "set(mask[start : start + n])", "{v if v < 0 else v % 64 for v in mask[start : start + n]}"),
        ("last-lane-unread", "The offsets leave out the last lane of a long mask.",
         "set(map(sub, values, places))", "set(map(sub, values, places[:-1] if m > 128 else places))"),
        ("reverse-checks-ends", "Reverse is decided by the first and last lanes.",
         "len(set(map(add, values, places))) == 1", "values[0] + places[0] == values[-1] + places[-1]"),
        ("one-lane-reverse", "A vector of one lane counts as reversed.",
         "if n >= 2 and values[0]", "if values[0]"),
        ("all-poison-not-select", "An all-poison mask is taken to have one source.",
         "(SELECT if len(mask) == n else 0)", "(SINGLE_SOURCE if len(mask) == n else 0)"),
        ("transpose-any-length", "Transpose does not ask for a power of two.",
         "n & (n - 1) == 0 and mask[0]", "n % 2 == 0 and mask[0]"),
        ("extract-past-the-end", "An extract may end one lane past its operand.",
         "shift - side <= n - m", "shift - side <= n - m + 1"),
        ("insert-first-base-only", "Only the first operand is tried as the base of an insert.",
         "for base in (0, n):", "for base in (0,):"),
        ("interleave-unbounded", "A column of an interleave may run past the operands.",
         " or start + rows > 2 * n", ""),
        ("deinterleave-start-too-large", "A deinterleave may start at its factor.",
         "0 <= start < factor and", "0 <= start <= factor and"),
    ),
]

FAULTS = [*_DATAFLOW, *_ALIAS, *_INTERFERENCE, *_MASK]

SLOWDOWNS = _in("dataflow", "hlo/worklists.py",
    ("no-deduplication", "The answers are right, but the worklists take an item that is already queued.",
     "queued.remove(phi)", "queued.discard(phi)",
     "if reader not in queued:", "if True:",
     "new = news.pop(join)", "new = news.pop(join, set())",
     "news[reader] |= unseen", "news[reader] |= unseen\n                    queue.append(reader)"),
)
"""Not wrong, only slow. These test `difftwin compare`."""
# fmt: on

"""Takes the attributes that shape the graph out of those that are written after an instruction."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import InputError, excerpt
from .opcodes import CALLEE_ROLES, LIST_ROLES
from .scanner import COMMENT, NAME

_NAMES = re.compile(rf"\{{\s*(?:%?{NAME}\s*(?:,\s*%?{NAME}\s*)*)?\}}")
_NAME = re.compile(rf"%?({NAME})")
STRUCTURAL = frozenset([*CALLEE_ROLES, "control-predecessors"])


class Links(NamedTuple):
    """What an instruction names besides its operands."""

    roles: tuple[str, ...] = ()
    callees: tuple[str, ...] = ()
    control: tuple[str, ...] = ()


def _names(key: str, value: str, several: bool) -> list[str]:
    value = COMMENT.sub("", value) if "/" in value else value
    if not (_NAMES if several else _NAME).fullmatch(value):
        raise InputError(f"{key} needs {'names in braces' if several else 'a name'}, not {excerpt(value)}")
    return _NAME.findall(value)


def take_links(written: dict[str, str]) -> Links:
    """Removes the callees and control predecessors from `written`."""
    roles: list[str] = []
    callees: list[str] = []
    for role in [role for role in CALLEE_ROLES if role in written]:
        names = _names(role, written.pop(role), role in LIST_ROLES)
        roles += [role] * len(names)
        callees += names
    control = written.pop("control-predecessors", None)
    predecessors = dict.fromkeys(_names("control-predecessors", control, True)) if control else ()
    return Links(tuple(roles), tuple(callees), tuple(predecessors))

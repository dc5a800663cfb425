"""The definitions, written to be read. `difftwin.optimized` has the same functions."""

from difftwin.ir.masks.shuffle import Shuffle

from .hlo.alias import alias
from .hlo.dataflow import dataflow
from .hlo.interference import interference
from .masks.predicates import classify

__all__ = ["Shuffle", "alias", "classify", "dataflow", "interference"]

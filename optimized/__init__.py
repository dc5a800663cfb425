"""The same answers as `difftwin.reference`, fast. The two share no analysis logic."""

from typing import TYPE_CHECKING, Any

from .hlo.alias import alias
from .hlo.dataflow import dataflow
from .hlo.interference import interference
from .masks.shuffle import PrecomputedShuffle as Shuffle
from .masks.shuffle import classify

if TYPE_CHECKING:
    from .masks.batch import classify_batch

__all__ = ["Shuffle", "alias", "classify", "classify_batch", "dataflow", "interference"]


def __getattr__(name: str) -> Any:
    if name != "classify_batch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .masks.batch import classify_batch  # numpy takes longer to import than all the rest.

    return classify_batch

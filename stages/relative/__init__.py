"""Features relative to the query: each row's value set against its rivals' in the same list."""

from stages.relative.batches import with_relative
from stages.relative.choice import Relative, RelativeParams, choose_relative
from stages.relative.grid import add_relative_cuts, relative_cuts_of

__all__ = [
    "Relative",
    "RelativeParams",
    "add_relative_cuts",
    "choose_relative",
    "relative_cuts_of",
    "with_relative",
]

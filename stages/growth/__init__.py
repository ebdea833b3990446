"""Grows a round's trees from its gradients, a level at a time.

Start at `grow.py`. For each level, `search.py` binds the kernels of `histogram/`, `split/`,
`expand.cu` and `partition/`, in that order. `policies/` varies that order, and `memory/` plans and
streams data that does not fit on the device. The files share these words:

- slot: a node's place within its level.
- lane: one feature's column in a histogram. 32 lanes make a tile, and 8 a group.
- folded: a feature with too many categories for a lane, whose bins get rows of their own.
- job: the summing of one node's histogram from its rows.
- derived: a histogram found by subtracting the sibling's from the parent's.
- limb: 15 bits of a row's integer gradient and hessian. A narrow tree sums one, a wide tree two.
"""

from stages.growth.adaptive import adapt_leaves
from stages.growth.grow import grow_trees
from stages.growth.leaves import add_leaves
from stages.growth.params import TreeParams

__all__ = ["TreeParams", "adapt_leaves", "add_leaves", "grow_trees"]

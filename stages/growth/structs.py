"""The arguments that growth's kernels share. structs.cuh declares the same fields for CUDA."""

from typing import NamedTuple

from stages.core.stage import Array


class NodeBatch(NamedTuple):
    """The nodes of one level that a launch searches, with their histograms."""

    rules: Array  # RULES (1,)
    scale: Array  # SCALE (1,)
    level: Array  # int32 (levels from this one down, 2)
    first_slot: int
    most_slots: int
    """The launch covers this many slots from `first_slot`, as far as the level has them."""
    states: Array  # NODE_STATE (grown nodes,)
    parents: Array  # int64 (places, words): the histograms of the level above
    histograms: Array  # int64 (places, words)


class LaneTables(NamedTuple):
    """Which feature each lane of a histogram holds, and what is known of each feature."""

    lane_count: int
    feature_count: int
    features: Array  # int32 (lanes,); -1 where the tree may not use the lane
    tile_starts: Array  # int32 (tiles + 1,): each tile's first row in a histogram
    bins: Array  # int32 (features,): the bins in its lane; 0 if it is folded
    category_columns: Array  # int32 (features,): its place among a node's candidates; -1 if numeric
    folded_rows: Array  # int32 (features,): its first row in a histogram; -1 unless it is folded
    monotone: Array  # int32 (features,): 1 if the score must rise with it, -1 if it must fall
    cut_starts: Array  # int64 (features + 1,)


class FeatureMasks(NamedTuple):
    """The features that each node may split on. None allows them all."""

    drawn: Array | None  # uint8 (slots or 1, features), from column sampling
    drawn_stride: int
    """From one slot's mask to the next; 0 if the level shares one."""
    permitted: Array | None  # uint8 (slots, features), from interaction constraints
    permitted_stride: int


class BestSplits(NamedTuple):
    """Each node's best split in each group of 8 lanes, and then on each categorical feature."""

    candidates: Array  # CANDIDATE (slots, per_node)
    per_node: int
    sets: Array  # uint32 (slots, sets_per_node, set_words): the categories that go right
    sets_per_node: int
    set_words: int


class NextLevel(NamedTuple):
    """What expanding a level prepares for the level below it."""

    routes: Array  # ROUTE (slots,): how each slot's rows move down
    derived_from: int
    """The first place of the histograms that subtraction gives; 0 if all are built from rows."""
    lists: Array  # int32 (places, 2)
    job_count: Array  # int32 (1,)
    histograms: Array  # int64 (places, words_each)
    words_each: int
    most_jobs: int
    """How many of the histograms to zero, at most."""


class HistogramJobs(NamedTuple):
    """The histograms that a launch builds. A job is one node's list of rows."""

    entries: Array | None  # uint32 (rows, 2): a row's number and high limb; None lists every row
    high: Array  # uint32 (rows,): the upper 15 bits of each gradient and hessian
    low: Array  # uint32 (rows,): the lower 15, which only a wide tree has
    scale: Array  # SCALE (1,)
    lists: Array  # int32 (jobs, 2): where each job's entries begin and end
    job_count: Array  # int32 (1,): the jobs that the whole level has
    first_job: int
    most_jobs: int
    histograms: Array  # int64 (most_jobs, words), zeroed


class Routing(NamedTuple):
    """What moves rows down one level, and where those that need summing are listed."""

    levels: Array  # int32 (levels from this one down, 2)
    routes: Array  # ROUTE (slots,)
    categories: Array  # uint32 (words,): the tree's sets of categories
    rows: int
    row_nodes: Array  # uint16 or uint32 (padded rows,)
    listed: int
    """How many children of each split have their rows listed: none, the lighter one, or both."""
    high: Array  # uint32 (rows,)
    lists: Array  # int32 (places, 2)
    entries: Array  # uint32 (rows, 2)


class PackedPage(NamedTuple):
    """`PackedRows` on the device, with what turns its symbols into bins."""

    words: Array  # uint32
    symbol_bits: int
    row_starts: Array | None  # int64 (rows + 1,); None if rows are `stride` symbols apart
    stride: int
    cut_starts: Array  # int64 (features + 1,)
    absent_bins: Array  # int32 (features,)

"""The device memory that training takes, from the data's shape alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stages.core.backend.base import ceil_div
from stages.core.types import MISSING_BYTE, TILE_WIDTH, BatchedRows, Dataset, SparseRows, Task
from stages.ellpack.wide_tiles import MISSING_WIDE
from stages.growth.histogram.bytes import MOST_FEATURES_IN_COLUMNS
from stages.growth.histogram.unpacking import is_worth_unpacking, tile_row_bytes
from stages.growth.params import TreeParams
from stages.growth.search import MOST_HISTOGRAM_BYTES, slot_bytes
from stages.growth.state import TreeLimits
from stages.objective import ranks_queries

_LISTED_ROW_BYTES = 8
_SAMPLED_ROW_BYTES = 12
# A label and two integer gradients; for each output a score, a gradient pair, a node and a mask.
_ROW_BYTES = 12
_OUTPUT_BYTES = 15
# Gains, pair sums and the order of each query's rows; held-out rows need no pair sums.
_RANKED_ROW_BYTES = 32
_RANKED_HELD_OUT_BYTES = 8
_BIN_BYTES = 16
_SPARSE_ENTRY_BYTES = 8


@dataclass(frozen=True)
class Estimate:
    """In bytes."""

    unstreamed: int
    """Labels, scores and gradients, and the raw features that are held whole."""
    histograms: int
    """With the rest of what the search for splits holds for each node."""
    row_cells: int
    """One row of a page."""
    row_copies: int
    """The other layouts of a row, which only training in memory makes."""
    rows: int

    @property
    def pages(self) -> int:
        return self.rows * self.row_cells

    @property
    def in_memory(self) -> int:
        extras = self.rows * (_LISTED_ROW_BYTES + self.row_copies)
        return self.unstreamed + self.histograms + self.pages + extras

    def sample(self, rows: int) -> int:
        """A resident page for this many sampled rows."""
        return rows * (self.row_cells + _SAMPLED_ROW_BYTES + _LISTED_ROW_BYTES)

    def streamed(self, page_rows: int, pages_on_device: int) -> int:
        on_device = page_rows * (pages_on_device * self.row_cells + _LISTED_ROW_BYTES)
        return self.unstreamed + self.histograms + on_device


def estimate(
    train: Dataset,
    held_out: Sequence[Dataset],
    task: Task,
    bins: int,
    tree: TreeParams,
    column_share: float,
    draws_by_node: bool = False,
    relative_features: int = 0,
) -> Estimate:
    """Takes every numeric feature to have `bins` bins, so histograms are often smaller."""
    (rows, features), ranks = train.features.shape, ranks_queries(task)
    features += relative_features
    categories = [*map(len, train.schema.categories.values())]
    folded = [count for count in categories if count > MISSING_BYTE]
    bins = min(max([bins, *(count for count in categories if count <= MISSING_BYTE)]), rows + 1)
    entries = stored_entries(train)
    bins = bins if entries is None else min(bins, entries // features + 1)
    row_cells, columns = tile_row_bytes(features, bins, len(folded))
    row_copies = columns if features <= MOST_FEATURES_IN_COLUMNS else 0
    chosen = _padded(math.ceil(column_share * features))
    if row_cells == _padded(features) > chosen:
        row_copies = columns + chosen
    if entries is not None or max([bins, *folded]) > MISSING_WIDE:
        unpacks = entries is not None and is_worth_unpacking(entries, rows * features)
        symbol_bits = (features * (bins + 1) + sum(folded)).bit_length()
        row_copies = (row_cells + row_copies) * unpacks
        row_cells = ceil_div((entries or rows * features) * symbol_bits, 8 * max(rows, 1))

    one = (_padded(features) * bins + sum(folded)) * _BIN_BYTES
    # Two levels are held at once, each with half the nodes of the widest that is searched.
    searched = TreeLimits.of(tree, rows).widths[:-1]
    nodes = max(2, *searched)
    histograms = min(nodes * one, 2 * max(one, MOST_HISTOGRAM_BYTES))
    histograms += nodes * slot_bytes(tree, features, categories)
    if draws_by_node:
        histograms += sum(set(searched)) * features  # a mask for each width of level
    row_bytes = _ROW_BYTES + _OUTPUT_BYTES * task.outputs + _RANKED_ROW_BYTES * ranks
    held_out_bytes = 4 * (1 + task.outputs) + _RANKED_HELD_OUT_BYTES * ranks
    held_out_bytes += _padded(relative_features)
    unstreamed = _held_bytes(train) + rows * row_bytes
    unstreamed += sum(_held_bytes(data) + data.targets.rows * held_out_bytes for data in held_out)
    margins = (data.targets.base_margin for data in (train, *held_out))
    unstreamed += sum(margin.nbytes for margin in margins if margin is not None)
    return Estimate(unstreamed, histograms, row_cells, row_copies, rows)


def stored_entries(data: Dataset) -> int | None:
    """None for dense features."""
    features = data.features
    if isinstance(features, BatchedRows):
        return features.entries if features.sparse else None
    return len(features.values) if isinstance(features, SparseRows) else None


def _held_bytes(data: Dataset) -> int:
    return 0 if isinstance(data.features, BatchedRows) else raw_bytes(data)


def raw_bytes(data: Dataset) -> int:
    """Of the features, if they are held whole."""
    entries, (rows, features) = stored_entries(data), data.features.shape
    return 4 * rows * features if entries is None else _SPARSE_ENTRY_BYTES * (entries + rows)


def _padded(features: int) -> int:
    return ceil_div(features, TILE_WIDTH) * TILE_WIDTH

"""A forest laid out once for the CPU, so that scoring a query costs little but the trees."""

from functools import lru_cache
from typing import Any

import numpy as np

from stages.core.backend.entries import Entry, entry_of
from stages.core.backend.team import MOST_THREADS, Call, run_alone
from stages.core.types import Forest, SparseRows
from stages.model.predict.conditions import condition_tables
from stages.model.predict.conditions_cpu import BUNDLE, Rows, score_list, score_rows

# Up to this many rows are scored sooner than they are shared out among threads.
_ROWS_OF_ONE_THREAD = 1024
_LEAST_SHARE = 256
# Finding a NumPy scalar is several times as quick as making one.
_int64 = lru_cache(np.int64)


class PreparedForest:
    """Several threads may use it at once. It calls the machine code itself, since `Backend.run`
    takes longer to check the arguments than the trees take to score a row.
    """

    def __init__(self, forest: Forest, threads: int) -> None:
        self._tables = tables = condition_tables(forest)
        self._threads = min(threads, MOST_THREADS)
        self._entries: dict[tuple[bool, bool], Entry] = {}
        # A list pays for every node of a tree's top, and a row for one on each level.
        self.most_walked = int(len(tables.exit_nodes) / (BUNDLE * tables.levels.sum() + 1))

    def add(self, margins: np.ndarray, features: Any, trees: range) -> None:
        """Adds `trees`, which are whole rounds, to contiguous float32 `margins` (outputs, rows).

        `features` are contiguous float32 rows of the forest's width, or `SparseRows`.
        """
        count, width = features.shape
        if is_sparse := type(features) is SparseRows:
            stored = features.values, features.starts, features.features
            rows = Rows(*stored, _int64(width), np.bool_(features.absent_is_zero))
        else:
            rows = Rows(features.ravel(), None, None, _int64(width), np.False_)
        arguments = margins, rows, _int64(trees.start), _int64(trees.stop), self._tables
        is_list = count > self.most_walked
        if not (entry := self._entries.get((is_list, is_sparse))):
            entry = entry_of(score_list if is_list else score_rows, arguments)
            self._entries[is_list, is_sparse] = entry
        if count <= _ROWS_OF_ONE_THREAD:
            run_alone(entry, arguments)
        else:
            Call(entry, min(self._threads, count // _LEAST_SHARE), arguments)()

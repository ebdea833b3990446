"""Computes the relative features of some whole queries."""

from collections.abc import Sequence

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import RelativeFeature

_KERNELS = "stages.relative.forms"
_PLAIN, _CODES = 0, {"z": 1, "minmax": 2, "rank": 3}


class RelativeColumns:
    """The first `plain` features as they are, and then those of `relative`."""

    def __init__(self, relative: Sequence[RelativeFeature], plain: int, backend: Backend) -> None:
        forms = np.array([_PLAIN] * plain + [_CODES[each.form] for each in relative], np.int32)
        sources = RelativeFeature.sources(plain, relative)
        self.width, self._backend = len(forms), backend
        self._forms, self._sources = backend.to_device(forms), backend.to_device(sources, np.int32)
        self._ranked = backend.to_device(np.flatnonzero(forms == _CODES["rank"]), np.int32)

    def of(self, cells: Array, starts: np.ndarray) -> Array:
        """float32 (rows, width), from dense `cells` whose queries begin at `starts`."""
        backend, (rows, features), queries = self._backend, cells.shape, len(starts) - 1
        out, ranked = backend.empty((rows, self.width), np.float32), self._ranked
        lists = cells, features, backend.to_device(starts, np.int64), queries
        length = rows // max(queries, 1) + 1
        backend.run(
            f"{_KERNELS}.scale_in_queries",
            backend.cover(queries * self.width, threads=128, cost=8 * length),
            *(out, self.width, self._sources, self._forms, *lists),
        )
        if len(ranked):
            backend.run(
                f"{_KERNELS}.rank_in_queries",
                backend.cover(rows * len(ranked), cost=length),
                *(out, self.width, self._sources, ranked, len(ranked), *lists),
            )
        return out

"""What the metrics need of a data set's targets on the host, worked out once for all its models.

The host does these few passes, since each of CuPy's own operations takes up to seconds to compile.
"""

import weakref
from dataclasses import replace
from functools import cached_property

import numpy as np

from stages.core.backend import Backend
from stages.core.content import digest
from stages.core.types import Targets

LEAST_LABEL = 1e-30
_known: dict[int, "HostTargets"] = {}


class HostTargets:
    def __init__(self, targets: Targets, backend: Backend) -> None:
        self.labels = backend.to_host(targets.labels)
        queries = None if targets.queries is None else replace(targets.queries, segments=None)
        self._starts = np.array([0, targets.rows]) if queries is None else queries.starts
        chances = [] if targets.propensities is None else [targets.propensities]
        self._judges, self._backend = [self.labels, targets.weights, queries, *chances], backend
        self._without: dict[float, int] = {}

    @staticmethod
    def of(targets: Targets, backend: Backend) -> "HostTargets":
        if id(targets) not in _known:
            _known[id(targets)] = HostTargets(targets, backend)
            weakref.finalize(targets, _known.pop, id(targets))
        return _known[id(targets)]

    @cached_property
    def digest(self) -> str:
        """Of all that decides a metric besides the scores."""
        return digest(self._judges, self._backend)

    @cached_property
    def negated_labels(self) -> np.ndarray:
        return np.where(abs(self.labels) < LEAST_LABEL, np.float32(0), -self.labels)

    def queries_without(self, least: float) -> int:
        """How many queries have no label of at least `least`."""
        if least not in self._without:
            starts = self._starts[:-1][np.diff(self._starts) > 0]
            reached = np.maximum.reduceat(self.labels, starts) >= np.float32(least)
            self._without[least] = len(self._starts) - 1 - int(reached.sum())
        return self._without[least]

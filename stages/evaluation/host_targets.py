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
        queries = targets.queries
        queries = None if queries is None else replace(queries, segments=None, units=None)
        self._judgments = None if queries is None else queries.judgments
        self._starts = np.array([0, targets.rows]) if queries is None else queries.starts
        chances = [] if targets.propensities is None else [targets.propensities]
        self._judges, self._backend = [self.labels, targets.weights, queries, *chances], backend
        self._reaching: dict[float, np.ndarray] = {}

    @staticmethod
    def of(targets: Targets, backend: Backend) -> "HostTargets":
        if id(targets) not in _known:
            _known[id(targets)] = HostTargets(targets, backend)
            weakref.finalize(targets, _known.pop, id(targets))
        return _known[id(targets)]

    @cached_property
    def digest(self) -> str:
        """A digest of all that decides a metric besides the scores."""
        return digest(self._judges, self._backend)

    @cached_property
    def negated_labels(self) -> np.ndarray:
        return np.where(abs(self.labels) < LEAST_LABEL, np.float32(0), -self.labels)

    def queries_reaching(self, least: float) -> np.ndarray:
        """bool (queries,): those with a label, or a judgment, of at least `least`."""
        if least not in self._reaching:
            known = self._judgments
            starts, labels = (known.starts, known.labels) if known else (self._starts, self.labels)
            reached = np.diff(starts) > 0
            highest = np.maximum.reduceat(labels, starts[:-1][reached])
            reached[reached] = highest >= np.float32(least)
            self._reaching[least] = reached
        return self._reaching[least]

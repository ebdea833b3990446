"""A simulated search log, in which clicks depend on position as well as on relevance.

Relevance follows two features. The ranker that made the log went mostly by a third, popularity,
which has no bearing on relevance. A reader looks at position p, from 1, with chance 1/p, so clicks
favour popular rows. Every draw is an integer, so every machine gets the same bits.
"""

import numpy as np

from stages.core.backend import Backend
from stages.core.hashing import shuffle_keys
from stages.core.types import Dataset
from stages.ingest import from_arrays

_SHOWN = 10
_QUERIES = {"train": 8000, "valid": 1000, "test": 2000}
_NAMES = ("title_match", "body_match", "popularity", "length")
_GRADE_EDGES = (900, 1200, 1450, 1700)
_CLICKS_PER_THOUSAND_LOOKS = np.array([50, 150, 350, 650, 950])


def simulated_clicks(part: str, backend: Backend) -> Dataset:
    """Training labels are clicks. The other parts' labels are the true grades, from 0 to 4."""
    queries = _QUERIES[part]

    def draw(purpose: str) -> np.ndarray:
        keys = shuffle_keys(queries * _SHOWN, 0, f"clicks/{part}/{purpose}")
        return (keys % np.uint64(1000)).astype(np.int64).reshape(queries, _SHOWN)

    features = {name: draw(name) for name in _NAMES}
    match = features["title_match"] + features["body_match"]
    grades = np.digitize(match, _GRADE_EDGES)
    logged = 4 * features["popularity"] + match + draw("ranker noise")
    positions = np.argsort(-logged, axis=1, kind="stable").argsort(axis=1)
    looked = draw("look") * (positions + 1) < 1000
    clicked = looked & (draw("click") < _CLICKS_PER_THOUSAND_LOOKS[grades])
    return from_arrays(
        np.column_stack([values.ravel() for values in features.values()]).astype(np.float32),
        (clicked if part == "train" else grades).ravel(),
        group=np.full(queries, _SHOWN),
        positions=positions.ravel(),
        feature_names=_NAMES,
        source=f"the simulated clicks ({part})",
        backend=backend,
    )

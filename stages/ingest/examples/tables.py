"""Two tables that scikit-learn ships, each split 60:20:20.

Diabetes is from Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004). The
digits are "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI).
"""

from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.hashing import shuffle_keys
from stages.core.types import Dataset
from stages.ingest import from_arrays

_FIFTHS = {"train": (0, 3), "valid": (3, 4), "test": (4, 5)}


def diabetes(part: str, backend: Backend) -> Dataset:
    """Ten measurements of 442 patients, and how far their disease had gone a year later."""
    from sklearn.datasets import load_diabetes

    return _part_of(load_diabetes(scaled=False), "diabetes", part, backend)


def digits(part: str, backend: Backend) -> Dataset:
    """1,797 images of 8 by 8 pixels, and the digit that each shows."""
    from sklearn.datasets import load_digits

    return _part_of(load_digits(), "digits", part, backend)


def _part_of(table: Any, name: str, part: str, backend: Backend) -> Dataset:
    count = len(table.target)
    begin, end = (count * fifth // 5 for fifth in _FIFTHS[part])
    rows = np.sort(shuffle_keys(count, 0, name).argsort()[begin:end])
    return from_arrays(
        table.data[rows].astype(np.float32),
        table.target[rows],
        feature_names=table.feature_names,
        source=f"the embedded {name} ({part})",
        backend=backend,
    )

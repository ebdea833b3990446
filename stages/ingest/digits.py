"""The embedded data: image retrieval on handwritten digits.

The images are "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
Learning Repository), as scikit-learn ships them. Each is a query with 40 other images of its split
as candidates, and those of the same digit are relevant. Every feature is a small integer, so every
machine gets the same bits.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import shuffle_keys
from stages.core.types import Dataset
from stages.ingest.arrays import from_arrays

CANDIDATES = 40
_SIDE = 8
_PARTS = {"train": slice(0, 1077), "valid": slice(1077, 1437), "test": slice(1437, None)}
_NAMES = (
    "squared_distance",
    "absolute_distance",
    "largest_difference",
    "ink_difference",
    *(f"row_{row}" for row in range(_SIDE)),
    *(f"column_{column}" for column in range(_SIDE)),
    *(f"pixel_{row}_{column}" for row in range(_SIDE) for column in range(_SIDE)),
)


def digit_retrieval(part: str, backend: Backend) -> Dataset:
    """Query ids and document ids are the images' numbers."""
    pixels, digits = _load_images()
    images = np.sort(shuffle_keys(len(digits), 0, "digits").argsort()[_PARTS[part]])
    keys = shuffle_keys(len(images) ** 2, 0, f"digits/{part}").reshape(len(images), -1)
    np.fill_diagonal(keys, np.iinfo(np.uint64).max)
    queries = np.repeat(images, CANDIDATES)
    candidates = images[keys.argsort(axis=1)[:, :CANDIDATES]].reshape(-1)

    signed = pixels[queries] - pixels[candidates]
    apart = abs(signed)
    grid = signed.reshape(-1, _SIDE, _SIDE)
    whole = (apart**2).sum(1), apart.sum(1), apart.max(1), abs(signed.sum(1))
    return from_arrays(
        np.column_stack([*whole, abs(grid.sum(2)), abs(grid.sum(1)), apart]).astype(np.float32),
        digits[queries] == digits[candidates],
        qid=queries,
        doc_ids=candidates,
        feature_names=_NAMES,
        source=f"the embedded digits ({part})",
        backend=backend,
    )


def _load_images() -> tuple[np.ndarray, np.ndarray]:
    # Importing scikit-learn takes longer than training on this set, so only its file is used.
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise UserError("The embedded data needs scikit-learn. Install it, or set data.train.")
    path = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(path, np.int16, delimiter=",")
    return table[:, :-1], table[:, -1]

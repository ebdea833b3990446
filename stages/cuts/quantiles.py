"""The cuts stage."""

from dataclasses import dataclass

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import MISSING_BYTE, BatchedRows, Cuts, Dataset
from stages.cuts.cells import category_counts
from stages.cuts.combine import Combine, alone
from stages.cuts.counting import count_landmarks
from stages.cuts.landmarks import find_landmarks
from stages.cuts.rule import cuts_from_landmarks
from stages.cuts.weights import integer_weights
from stages.ingest.messages import quoted
from stages.ingest.params import MAX_CATEGORIES

_MOST_BINS = 1 << 16


@dataclass(frozen=True)
class CutParams:
    max_bin: int = 256

    def __post_init__(self) -> None:
        if not 2 <= self.max_bin <= _MOST_BINS:
            raise UserError(f"cuts.max_bin must be from 2 to {_MOST_BINS}, not {self.max_bin}.")

    @property
    def value_bins(self) -> int:
        """256 gives up one bin to missing values, so that a cell fits a byte."""
        return MISSING_BYTE if self.max_bin == MISSING_BYTE + 1 else self.max_bin


def quantile_cuts(data: Dataset, params: CutParams, backend: Backend) -> Cuts:
    """Cuts that share each feature's weight evenly among its bins. Rows of weight 0 are ignored."""
    if isinstance(data.features, BatchedRows):
        return counted_cuts(data, params, backend)
    _check_categories(data)
    weights = integer_weights(data.targets, backend)
    landmarks = list(find_landmarks(data, weights, params.value_bins, backend))
    backend.release_unused()
    return cuts_from_landmarks(landmarks, category_counts(data, backend))


def counted_cuts(
    data: Dataset, params: CutParams, backend: Backend, combine: Combine = alone
) -> Cuts:
    """The same cuts from a few passes, in memory that does not grow with the features' rows.

    Workers that each hold some rows call it together, and all get the cuts of the whole.
    """
    _check_categories(data)
    weights = integer_weights(data.targets, backend, combine)
    counted = count_landmarks(data, weights, params.value_bins, backend, combine)
    backend.release_unused()
    return cuts_from_landmarks(*counted)


def _check_categories(data: Dataset) -> None:
    for feature, texts in data.schema.categories.items():
        if len(texts) > MAX_CATEGORIES:
            raise UserError(
                f"{data.targets.source}: column {quoted(data.schema.names[feature])} has "
                f"{len(texts):,} categories, and splits on sets take at most {MAX_CATEGORIES:,}. "
                "Set target_statistics.enabled=true, or leave it out (add it to data.ignore, or "
                "name it in data.doc if it is the document id)."
            )

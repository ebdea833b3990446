"""How much a model relies on each feature, from its splits alone."""

from dataclasses import dataclass

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.messages import quoted
from stages.model import scoring_forest
from stages.model.relative import sources_of

KINDS = ("weight", "gain", "cover", "total_gain", "total_cover")
_SHOWN = 10


@dataclass(frozen=True)
class Importance:
    """One value for each feature, from the trees up to the best round."""

    names: tuple[str, ...]
    splits: np.ndarray  # int64
    total_gain: np.ndarray  # float64
    total_cover: np.ndarray  # float64

    def of(self, kind: str) -> np.ndarray:
        """By XGBoost's names: `weight` counts splits, and `gain` and `cover` are means a split."""
        if kind not in KINDS:
            raise UserError(f"importance_type must be one of {', '.join(KINDS)}, not {kind!r}.")
        if kind == "weight":
            return self.splits
        total = self.total_gain if kind.endswith("gain") else self.total_cover
        return total if kind.startswith("total") else total / np.maximum(self.splits, 1)

    @property
    def order(self) -> np.ndarray:
        """The features in use, by falling total gain."""
        order = np.argsort(-self.total_gain, kind="stable")
        return order[self.splits[order] > 0]

    @property
    def text(self) -> str:
        """The leading features, for a terminal."""
        total, order = self.total_gain.sum() or 1, self.order
        lines = [
            f"  {self.total_gain[f] / total:6.1%}  {self.splits[f]:7,}  {quoted(self.names[f])}"
            for f in order[:_SHOWN]
        ]
        heading = f"    gain   splits  feature ({len(order):,} of {len(self.names):,} are used)"
        return "\n".join(["", heading, *lines, ""])


def feature_importance(model: Model) -> Importance:
    """Sums the splits of each feature, over the trees up to the best round."""
    nodes, names = scoring_forest(model).nodes, model.schema.names
    splits = nodes[nodes["feature"] >= 0]
    count, gain, cover = (
        np.bincount(sources_of(model)[splits["feature"]], weights, len(names))
        for weights in (None, splits["gain"], splits["cover"])
    )
    return Importance(names, count, gain.astype(np.float64), cover.astype(np.float64))

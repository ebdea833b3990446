"""Finds features that are known only after the ranking: outcomes, and the position shown."""

import numpy as np

from stages.core.types import Schema
from stages.ingest.spelling import name_key

_POSITIONS = ("position", "shownposition", "displayposition", "serpposition", "logposition")
_LEAST_ROWS = 20
# Matthews' correlation between one split on the feature and the label.
_TELLING = 0.95
# Of the rows that have a value at all, and of the relevant rows that those make up.
_PURE, _COVERED = 0.99, 0.1
_MOST_GRADES = 8


def giveaways(
    schema: Schema, features: list[int], cells: np.ndarray, labels: np.ndarray
) -> dict[str, str]:
    """By name, what is wrong with each such feature. `cells` is (features, rows)."""
    grades = np.unique(labels)
    bars = grades[:-1] if len(grades) <= _MOST_GRADES else np.unique([grades[0], np.median(labels)])
    classes = [labels > bar for bar in bars]
    classes = [each for each in classes if _LEAST_ROWS <= each.sum() <= len(each) - _LEAST_ROWS]
    found = {}
    for feature, values in zip(features, cells, strict=True):
        name = schema.names[feature]
        if name_key(name) in _POSITIONS:
            found[name] = "is named as the position shown"
        elif any(_tells_by_presence(values, each) for each in classes):
            found[name] = "has a value only on relevant rows"
        elif _tells_by_value(values, classes, feature in schema.categories):
            found[name] = "alone all but gives the label away"
    return found


def _tells_by_presence(values: np.ndarray, relevant: np.ndarray) -> bool:
    """Such as the amount paid, which is empty or 0 unless the row was clicked and bought."""
    is_present = ~np.isnan(values)
    for present in is_present, is_present & (values != 0):
        count, hits = present.sum(), (present & relevant).sum()
        # Where most rows are relevant, a few rows may all be so by chance.
        is_beyond_chance = count >= _LEAST_ROWS and relevant.mean() ** count < 1e-9
        if is_beyond_chance and hits >= max(_PURE * count, _COVERED * relevant.sum()):
            return relevant.mean() < 0.9
    return False


def _tells_by_value(values: np.ndarray, classes: list[np.ndarray], is_category: bool) -> bool:
    distinct, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if is_category:
        # A rare category matches any labels.
        levels = np.where(sizes[levels] < _LEAST_ROWS, len(distinct), levels)
        sizes = np.bincount(levels)
    for relevant in classes:
        hits, places = np.bincount(levels, relevant), np.arange(len(sizes))
        orders = [places, np.roll(places, 1)][: 1 + np.isnan(distinct[-1])]
        for order in [np.argsort(hits / sizes.clip(1), kind="stable")] if is_category else orders:
            below, found = sizes[order].cumsum() / len(values), hits[order].cumsum() / len(values)
            rate = found[-1]
            spread = below * (1 - below) * rate * (1 - rate)
            if ((found - below * rate) ** 2 > _TELLING**2 * spread + 1e-15).any():
                return True
    return False

"""Finds features that are known only after the ranking: outcomes, and the position shown."""

import re
from itertools import product, starmap

import numpy as np

from stages.core.types import Schema
from stages.ingest.columns.names import name_key

_POSITIONS = ("position", "shownposition", "displayposition", "serpposition", "logposition")
# A label is often cut from one of these, and then nothing but its name tells it from a feature.
_OUTCOME_WORDS = re.compile(
    "dwell|watch|play|listen|read|view|scroll|stay|time|second|duration|complet|engage|click|"
    "paid|spen[dt]|revenue|amount|order|purchase|conver|rating|stars|grade|label|target|outcome"
)
_WIDEST_GAP = 2.5
_LEAST_ROWS = 20
# Matthews' correlation between one split on the feature and the label.
_TELLING = 0.95
# The most rows of the other side among those marked, as a share of what chance would give; and the
# least share of the side's own rows that are marked.
_OF_RELEVANT, _OF_IRRELEVANT = (0.05, 0.03), (0.01, 0.4)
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
        name, is_category = schema.names[feature], feature in schema.categories
        if is_position(name):
            found[name] = "is named as the position shown"
        elif any(starmap(_tells_by_presence, product(_markings(values, is_category), classes))):
            found[name] = "has some values only where the label is high, or only where it is low"
        elif _tells_by_value(values, classes, name, is_category):
            found[name] = "alone all but gives the label away"
    return found


def is_position(name: str) -> bool:
    return name_key(name) in _POSITIONS


def _markings(values: np.ndarray, is_category: bool) -> list[np.ndarray]:
    """The rows with any value, those without the usual one, and those of each common category."""
    is_present = ~np.isnan(values)
    distinct, sizes = np.unique(values[is_present], return_counts=True)
    common = distinct[np.argsort(-sizes, kind="stable")[:_MOST_GRADES]]
    unusual = [is_present & (values != usual) for usual in common[:1]]
    return [is_present, *unusual, *(values == each for each in common if is_category)]


def _tells_by_presence(marked: np.ndarray, relevant: np.ndarray) -> bool:
    """Such as the amount paid, which is empty or 0 unless the row was clicked and bought. A sound
    feature may well rule some rows out, so one that marks irrelevant rows must mark most of them.
    """
    count = np.count_nonzero(marked)
    for side, (impurity, covered) in (relevant, _OF_RELEVANT), (~relevant, _OF_IRRELEVANT):
        hits, rate = np.count_nonzero(marked & side), side.mean()
        is_pure = count - hits <= impurity * count * (1 - rate)
        # A few rows may all be on one side by chance.
        if is_pure and hits >= max(_LEAST_ROWS, covered * side.sum()) and rate**hits < 1e-9:
            return True
    return False


def _tells_by_value(
    values: np.ndarray, classes: list[np.ndarray], name: str, is_category: bool
) -> bool:
    distinct, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if is_category:
        # A rare category matches any labels.
        levels = np.where(sizes[levels] < _LEAST_ROWS, len(distinct), levels)
        sizes = np.bincount(levels)
    may_be_a_rule = not (is_category or _OUTCOME_WORDS.search(name_key(name)))
    for relevant in classes:
        hits, places = np.bincount(levels, relevant), np.arange(len(sizes))
        orders = [places, np.roll(places, 1)][: 1 + np.isnan(distinct[-1])]
        for order in [np.argsort(hits / sizes.clip(1), kind="stable")] if is_category else orders:
            below, found = sizes[order].cumsum()[:-1], hits[order].cumsum()[:-1]
            rate = relevant.mean()
            spread = below * (len(values) - below) * rate * (1 - rate)
            fits = np.abs(found - below * rate) / np.sqrt(spread.clip(1e-9))
            if fits.max(initial=0) > _TELLING and not (
                may_be_a_rule and _runs_through(distinct[order], sizes[order], int(fits.argmax()))
            ):
                return True
    return False


def _runs_through(values: np.ndarray, sizes: np.ndarray, last: int) -> bool:
    """Whether the values go on after place `last` as they did before, as when a rule has cut the
    label from them. An outcome has a gap there, or many rows of one value such as 0.
    """
    reach = min(max(10, len(values) // 20), (last + 1) // 2, (len(values) - last - 1) // 2)
    if reach < 2 or sizes.max() > sizes.sum() / 4:
        return False
    ends = np.clip(last + reach * np.array([-2, -1, 1, 2]), 0, len(values) - 1)
    before, across, after = np.diff(values[ends])
    return bool(across <= _WIDEST_GAP * (before + after))

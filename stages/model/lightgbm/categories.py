"""Works out which of a LightGBM model's features hold categories, and what those are called.

LightGBM does two separate things. It replaces each pandas category column by its codes, and it
splits the features in `categorical_feature` by sets. So a feature may be codes split by sets (the
usual case), codes split by thresholds (an ordered category), or whole numbers split by sets. The
file lists the names of each pandas column's categories, in column order, but not the columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from stages.ingest.columns.missing import NUMBER
from stages.ingest.messages import listed
from stages.ingest.params import MAX_CATEGORIES
from stages.model.foreign import GIVE_CATEGORIES, UnsupportedError

Names = tuple[str, ...]


@dataclass(frozen=True)
class Feature:
    """What the file shows of one feature's training values."""

    name: str
    is_split_by_sets: bool
    seen: Sequence[int] | None
    """Rising whole numbers from 0: those that got a bin, or just the least and the greatest.
    Empty if LightGBM dropped the feature, and None if it held other numbers."""

    @property
    def span(self) -> int:
        return self.seen[-1] - self.seen[0] + 1 if self.seen else 0

    def could_hold(self, names: Names) -> bool:
        """Whether its values could be codes of these categories."""
        return self.seen is not None and (not self.seen or self.seen[-1] < len(names))


def place_names(features: list[Feature], lists: list[Names]) -> dict[int, Names]:
    """The feature that each list of names belongs to. Refuses where the file leaves it open."""
    places = _possible_places(features, lists)
    if all(len(each) == 1 for each in places):
        return {each[0]: names for each, names in zip(places, lists, strict=True)}
    usual = [place for place, feature in enumerate(features) if feature.is_split_by_sets]
    if len(usual) == len(lists) and all(
        own in others
        and not any(_is_rival(features[other], features[own], names) for other in others)
        for own, others, names in zip(usual, places, lists, strict=True)
    ):
        return dict(zip(usual, lists, strict=True))
    names, open_to = next(each for each in zip(lists, places, strict=True) if len(each[1]) > 1)
    raise UnsupportedError(
        f"it has the categories {listed(names, 4)}, and does not say whether they belong to "
        f"{' or '.join(repr(features[place].name) for place in open_to[:4])}. {GIVE_CATEGORIES}"
    )


def number_categories(
    features: list[Feature], named: dict[int, Names]
) -> tuple[dict[int, Names], dict[int, dict[int, int]]]:
    """By categorical feature: the text of each of our codes, and our code for each of LightGBM's
    values. The two differ only where a feature holds large whole numbers."""
    texts, codes = {}, {}
    for place, feature in enumerate(features):
        values = feature.seen or [0]
        if place in named:
            if not feature.could_hold(named[place]):
                raise UnsupportedError(
                    f"{feature.name!r} was not trained on codes of the categories "
                    f"{listed(named[place], 4)}. Check import.categories."
                )
            values = range(len(named[place]))
        elif not feature.is_split_by_sets:
            continue
        elif values[-1] < MAX_CATEGORIES:
            values = range(values[-1] + 1)
        if feature.is_split_by_sets and len(values) > MAX_CATEGORIES:
            raise UnsupportedError(f"{feature.name!r} has over {MAX_CATEGORIES:,} categories.")
        texts[place] = named[place] if place in named else tuple(map(str, values))
        codes[place] = {value: code for code, value in enumerate(values)}
    return texts, codes


def _possible_places(features: list[Feature], lists: list[Names]) -> list[list[int]]:
    """For each list, the features that could hold it and leave room, in order, for the rest."""
    places = [[p for p, each in enumerate(features) if each.could_hold(names)] for names in lists]
    first, last = -1, len(features)
    for each in places:
        each[:] = [place for place in each if place > first]
        if not each:
            raise UnsupportedError(
                f"its pandas categories do not fit its features. {GIVE_CATEGORIES}"
            )
        first = each[0]
    for each in reversed(places):
        each[:] = [place for place in each if place < last]
        last = each[-1]
    return places


def _is_rival(other: Feature, usual: Feature, names: Names) -> bool:
    """Whether the names suit `other` well enough to doubt that they are the `usual` feature's.

    On a tie, names that are words stay: were that wrong, the words would be refused as numbers
    when a table is scored, and not misread.
    """
    if other.is_split_by_sets or names == tuple(map(str, range(len(names)))):
        return False
    is_tie = other.span == usual.span and all(map(NUMBER.fullmatch, names))
    return bool(usual.span) and (other.span > usual.span or is_tie)

"""The names of an XGBoost model's categories.

XGBoost splits on a category's code. From 3.1 it also saves the names of a data frame's categories.
Before that, nothing in the file says which value a code stood for.
"""

from itertools import pairwise
from typing import Any

from stages.core.types import Tree
from stages.ingest.messages import listed
from stages.model.foreign import GIVE_CATEGORIES, GivenCategories, UnsupportedError, by_feature
from stages.model.trees import codes_in_sets


def read_categories(
    document: dict[str, Any],
    encodings: list[dict[str, Any]],
    names: tuple[str, ...],
    trees: list[Tree],
    given: GivenCategories | None,
) -> dict[int, tuple[str, ...]]:
    """By categorical feature, the text of each code. `encodings` is the file's `cats.enc`.

    A feature that holds its own codes is left out, and so read as numbers. The file does not say
    how many there are, and XGBoost treats a code that is in no set as a category, not as missing.
    """
    learner, counts = document["learner"], codes_in_sets(trees)
    kinds = learner.get("feature_types", ())
    named = by_feature(given or {}, names)
    for feature, texts in named.items():
        if feature not in counts and kinds[feature : feature + 1] != ["c"]:
            raise UnsupportedError(f"{names[feature]!r} holds numbers. Check import.categories.")
        if len(texts) < counts.get(feature, 0):
            raise UnsupportedError(
                f"{names[feature]!r} has at least {counts[feature]:,} categories, and "
                f"import.categories lists {len(texts):,}."
            )
    for feature, encoding in enumerate(encodings):
        if encoding["values"] and feature not in named:
            named[feature] = _saved_names(encoding, names[feature])

    # A frame always gives its columns' names, and never the type "q", which is typed by hand.
    keeps_names = document.get("version", []) >= [3, 1] and "q" in kinds
    may_be_recoded = learner.get("feature_names") and not keeps_names
    unknown = [names[feature] for feature in sorted(counts.keys() - named.keys())]
    if unknown and may_be_recoded and given is None:
        raise UnsupportedError(
            f"it has only codes for the categories of {listed(unknown)}, as XGBoost before 3.1 "
            f"does not save their values. {GIVE_CATEGORIES} If your data holds the codes "
            "themselves, write {} in that file."
        )
    # A feature that no tree reads may hold any text.
    unused = {f: ("0",) for f, kind in enumerate(kinds) if kind == "c" and f not in counts}
    return dict(sorted((unused | named).items()))


def _saved_names(encoding: dict[str, Any], feature: str) -> tuple[str, ...]:
    """Numbers are saved as a list, and texts as one run of bytes with their `offsets`."""
    if "offsets" not in encoding:
        return tuple(map(str, encoding["values"]))
    if not all(0 <= byte < 128 for byte in encoding["values"]):
        raise UnsupportedError(
            f"XGBoost cuts short categories that are not ASCII, as some of {feature!r} are. "
            + GIVE_CATEGORIES
        )
    text = bytes(encoding["values"]).decode()
    return tuple(text[start:end] for start, end in pairwise(encoding["offsets"]))

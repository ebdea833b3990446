"""What a target must be given for each feature, where that is not simply the number in the data.

The readers turn dates and categories into numbers, and no export can take the readers along. So
every export says the same things, in its notes and in its check file.
"""

from collections.abc import Collection
from typing import Any

from stages.core.types import Schema
from stages.ingest.columns.missing import markers_of
from stages.ingest.messages import listed


def describe_inputs(schema: Schema) -> dict[str, Any]:
    """For a program that prepares the target's input, by feature name."""
    names = schema.names
    return {
        "categories": {names[feature]: texts for feature, texts in schema.categories.items()},
        "dates": [names[feature] for feature in schema.dates],
        "durations": [names[feature] for feature in schema.durations or ()],
        "offsets": {names[feature]: by for feature, by in (schema.offsets or {}).items()},
    }


def input_notes(schema: Schema, used: Collection[int], missing_as_zero: bool) -> list[str]:
    """For a person: how to give the features that the trees use."""

    def names(features: Collection[int] | None) -> list[str]:
        return [schema.names[feature] for feature in features or () if feature in used]

    notes = []
    if dates := names(schema.dates):
        notes.append(
            f"Give {listed(dates)} as days since 1970-01-01 in UTC, with the fraction of a day: "
            "epoch seconds / 86400."
        )
    if durations := names(schema.durations):
        notes.append(f"Give {listed(durations)} as a number of days: seconds / 86400.")
    notes += [
        f"Subtract {offset!r} from {schema.names[feature]!r} in float64 before you give it, as "
        "training did. Without that, float32 would merge its values."
        for feature, offset in (schema.offsets or {}).items()
        if feature in used
    ]
    if categorical := names(schema.categories):
        notes.append(
            f"Give each category of {listed(categorical)} as its code: its place, from 0, in the "
            "check file's `categories`. Give an unseen category as a missing value, NaN."
        )
    if markers := markers_of(schema.missing, schema.missing_value):
        notes.append(
            f"Training read {' and '.join(f'{marker:.9g}' for marker in markers)} as missing. "
            "Give the target a missing value in its place."
        )
    if schema.index_base is not None and schema.absent == "zero" and not missing_as_zero:
        notes.append(
            "Training read an absent entry as 0. Give the target zeros too, or export with "
            "export.missing_as_zero=true."
        )
    return notes

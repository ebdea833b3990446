"""Numbers the classes, and checks labels against what the objective accepts."""

from dataclasses import replace
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.missing import NUMBER
from stages.ingest.columns.targets import RowFacts, check_facts, on_host
from stages.ingest.messages import Place, listed, quoted, refuse_first
from stages.ingest.params import MAX_CATEGORIES, ReadingRules

_MAX_EXPONENTIAL_LABEL = 31


def with_classes(schema: Schema, labels: Any, rules: ReadingRules | None, source: str) -> Schema:
    """With the training labels' classes, unless the labels are what the objective takes."""
    if labels is None or rules is None or not rules.classifies:
        return schema
    found = {_meaning(label) for label in np.unique(on_host(labels)).tolist()} - {None}
    numbers = sorted(value for value in found if isinstance(value, float))
    words = sorted(value for value in found if isinstance(value, str))
    binary = rules.labels == "binary"
    if not words:
        most = 1 if binary else (rules.num_class or len(numbers)) - 1
        if all(0 <= value <= most and (binary or value.is_integer()) for value in numbers):
            return schema
    classes = (*(repr(number).removesuffix(".0") for number in numbers), *words)
    most = 2 if binary else rules.num_class or MAX_CATEGORIES
    if len(classes) > most or len(classes) < 2:
        raise UserError(
            f"{source} has {len(classes):,} distinct labels ({listed(classes, 6)}), but "
            f"{rules.objective} takes {'2' if binary else f'from 2 to {most:,}'}. "
            "Check data.label, objective.name and objective.num_class."
        )
    return replace(schema, classes=classes)


def checked_labels(labels: Any, schema: Schema, rules: ReadingRules | None, place: Place) -> Any:
    """Each label's class number, or its own value where there are no classes."""
    if schema.classes or labels.dtype.kind == "T":
        labels = _numbered(on_host(labels), schema.classes, place)
    check_facts(RowFacts(labels), place)

    def refuse(wrong: Any, fault: str) -> None:
        refuse_first(wrong, place, lambda row: f"the label is {float(labels[row]):g}, but {fault}")

    if rules is not None and rules.graded:
        refuse(labels < 0, "ranking needs 0 or more. Write 0 for not relevant.")
    if rules is not None and rules.ndcg_exp_gain and rules.labels == "gains":
        refuse(
            labels > _MAX_EXPONENTIAL_LABEL,
            f"exponential gain takes 0 to {_MAX_EXPONENTIAL_LABEL}. Set "
            "objective.ndcg_exp_gain=false, which makes the objective and NDCG linear.",
        )
    return labels


def _numbered(labels: np.ndarray, classes: tuple[str, ...], place: Place) -> np.ndarray:
    distinct, rows = np.unique(labels, return_inverse=True)
    meanings = [_meaning(label) for label in distinct.tolist()]
    codes: dict[float | str | None, float] = {
        _meaning(name): code for code, name in enumerate(classes)
    } or {value: value for value in meanings if isinstance(value, float)}
    codes[None] = np.nan
    known = f"one of the training data's classes, {listed(classes)}" if classes else "a number"
    refuse_first(
        np.array([meaning not in codes for meaning in meanings])[rows],
        place,
        lambda row: f"the label {quoted(labels[row])} is not {known}. Correct or remove the row.",
    )
    return np.array([codes[meaning] for meaning in meanings], np.float64)[rows]


def _meaning(label: float | str) -> float | str | None:
    """The same for 1, "1.0" and "true"; None for a missing label."""
    if isinstance(label, str):
        if label.lower() in ("true", "false"):
            return float(label.lower() == "true")
        if not NUMBER.fullmatch(label):
            return label or None
    return float(label) if np.isfinite(float(label)) else None

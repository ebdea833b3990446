"""Numbers the classes, and checks labels against what the objective accepts."""

import numpy as np

from stages.core.errors import UserError
from stages.ingest.columns.missing import NUMBER
from stages.ingest.columns.targets import on_host
from stages.ingest.messages import Place, listed, quoted, refuse_first
from stages.ingest.params import MAX_CATEGORIES, ReadingRules

_MAX_EXPONENTIAL_LABEL = 31


def learn_classes(labels: np.ndarray, rules: ReadingRules, source: str) -> tuple[str, ...]:
    """The classes in order, or none where the labels are already what the objective takes."""
    found = {_meaning(label) for label in np.unique(labels).tolist()} - {None}
    numbers = sorted(value for value in found if isinstance(value, float))
    words = sorted(value for value in found if isinstance(value, str))
    binary = rules.labels == "binary"
    if not words:
        most = 1 if binary else (rules.num_class or len(numbers)) - 1
        if all(0 <= value <= most and (binary or value.is_integer()) for value in numbers):
            return ()
    classes = (*map(_spelt, numbers), *words)
    most = 2 if binary else rules.num_class or MAX_CATEGORIES
    if len(classes) > most or len(classes) < 2:
        raise UserError(
            f"{source} has {len(classes):,} distinct labels ({listed(classes, 6)}), but "
            f"{rules.objective} takes {'2' if binary else f'from 2 to {most:,}'}. "
            "Check data.label, objective.name and objective.num_class."
        )
    return classes


def number_labels(labels: np.ndarray, classes: tuple[str, ...], place: Place) -> np.ndarray:
    """Each label's class number, or its own value where there are no classes."""
    if not classes and labels.dtype.kind == "f":
        return labels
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


def check_labels(labels: np.ndarray, rules: ReadingRules, place: Place) -> None:
    if not rules.graded:
        return

    def shown(row: int) -> str:
        return f"the label is {float(on_host(labels[row])):g}"

    refuse_first(
        labels < 0,
        place,
        lambda row: f"{shown(row)}, but ranking needs 0 or more. Write 0 for not relevant.",
    )
    if rules.ndcg_exp_gain and rules.labels == "gains":
        refuse_first(
            labels > _MAX_EXPONENTIAL_LABEL,
            place,
            lambda row: (
                f"{shown(row)}, but exponential gain takes 0 to {_MAX_EXPONENTIAL_LABEL}. Set "
                "objective.ndcg_exp_gain=false, which makes the objective and NDCG linear."
            ),
        )


def _meaning(label: float | str) -> float | str | None:
    """The same for 1, "1.0" and "true"; None for a missing label."""
    if isinstance(label, str):
        if label.lower() in ("true", "false"):
            return float(label.lower() == "true")
        if not NUMBER.fullmatch(label):
            return label or None
    return float(label) if np.isfinite(float(label)) else None


def _spelt(number: float) -> str:
    return repr(number).removesuffix(".0")

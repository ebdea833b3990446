"""Finds compared data that a model has already seen."""

import numpy as np

from stages.analysis.comparison.contenders import Contender
from stages.core.types import Evaluation

# A model of few leaves now and then gives two unrelated queries one checksum.
_LEAST_SHARE = 0.02


def overlap_notes(key: str, side: Contender, compared: Evaluation) -> tuple[str, ...]:
    """`compared` is of this side's own scores. Only a run knows what it trained on."""
    uses = {"train": "trained on"}
    if side.model is not None and side.model.best_round is not None:
        uses["valid"] = "chose its number of rounds on"
    remedy = "Compare on other data."
    if keys := [f"data.{key}" for key in ("split", "time") if side.settings.get(f"data.{key}")]:
        remedy = f"Compare on other data, or split it with {keys[0]} as that run did."
    for split, use in uses.items():
        if split in side.splits and (part := _seen(side.splits[split].evaluation, compared)):
            return (f"Warning: the {key} {use} {part}, which flatters it. {remedy}",)
    return ()


def trained_on(side: Contender, compared: Evaluation) -> str | None:
    """In words, how much of the compared data is among the side's training data, if any is."""
    return _seen(side.splits["train"].evaluation, compared) if "train" in side.splits else None


def _seen(earlier: Evaluation, compared: Evaluation) -> str | None:
    if earlier.query_marks is None or compared.query_marks is None:
        return "this data" if earlier.data_digest == compared.data_digest else None
    same = np.isin(compared.query_marks, earlier.query_marks)
    if earlier.query_ids is not None and compared.query_ids is not None:
        # An id alone proves nothing: many files number their queries from 1.
        near = np.isin(earlier.query_marks, compared.query_marks)
        count = len(_pairs(earlier, near) & _pairs(compared, same))
    else:
        count = int(same.sum())
    return f"{count:,} of these {len(same):,} queries" if count > _LEAST_SHARE * len(same) else None


def _pairs(evaluation: Evaluation, chosen: np.ndarray) -> set[tuple[str, int]]:
    assert evaluation.query_ids is not None
    assert evaluation.query_marks is not None
    ids, marks = evaluation.query_ids[chosen], evaluation.query_marks[chosen]
    return set(zip(map(str, ids.tolist()), marks.tolist(), strict=True))

"""Early stopping on the first metric of the validation history."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.errors import UserError
from stages.evaluation.names import metric_files, parse_metric, parse_metrics

_MOST_HELD_OUT = 0.5


@dataclass(frozen=True)
class StoppingParams:
    metrics: tuple[str, ...] = ()
    early_stopping_rounds: int | None = None
    min_rounds: int = 1
    """Early stopping keeps at least this many. The first rounds of a small sample are luck."""
    holdout: float | None = None
    """Without validation data, the share of a ranker's training queries that it stops on."""
    part: int = 0
    """Which such share, from 0. Members of a blend with given weights each take the next."""

    def __post_init__(self) -> None:
        parse_metrics(self.metrics)
        if self.early_stopping_rounds is not None and self.early_stopping_rounds < 1:
            raise UserError(
                "early_stopping_rounds must be at least 1, or null for no early stopping, "
                f"not {self.early_stopping_rounds}."
            )
        if self.min_rounds < 1:
            raise UserError(f"stopping.min_rounds must be at least 1, not {self.min_rounds}.")
        if self.holdout is not None and not 0 < self.holdout <= _MOST_HELD_OUT:
            raise UserError(
                f"stopping.holdout must be above 0 and at most {_MOST_HELD_OUT}, or null, "
                f"not {self.holdout}."
            )

    def input_files(self) -> list[Path]:
        return metric_files(self.metrics)


def early_stopping(history: list[dict[str, float]], params: StoppingParams) -> int | None:
    """The rounds to keep, through the last fruitless one, or None while training should go on."""
    best, patience = best_round(history, params), params.early_stopping_rounds
    if best is None or patience is None or best + patience >= len(history):
        return None
    return best + patience + 1


def best_round(history: list[dict[str, float]] | None, params: StoppingParams) -> int | None:
    """The earliest best round, from 0, before patience ran out. None without early stopping."""
    if not history or params.early_stopping_rounds is None:
        return None
    name = parse_metric(params.metrics[0] if params.metrics else next(iter(history[0])))
    sign = 1 if name.metric.higher_is_better else -1
    best = min(params.min_rounds, len(history)) - 1
    for round, means in enumerate(history[best:], best):
        if sign * means[name.text] > sign * history[best][name.text]:
            best = round
        elif round - best >= params.early_stopping_rounds:
            break
    return best

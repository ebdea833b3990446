"""Early stopping on the first metric of the validation history."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.errors import UserError
from stages.evaluation.names import metric_files, parse_metric, parse_metrics


@dataclass(frozen=True)
class StoppingParams:
    metrics: tuple[str, ...] = ()
    early_stopping_rounds: int | None = None

    def __post_init__(self) -> None:
        parse_metrics(self.metrics)
        if self.early_stopping_rounds is not None and self.early_stopping_rounds < 1:
            raise UserError(
                "early_stopping_rounds must be at least 1, or null for no early stopping, "
                f"not {self.early_stopping_rounds}."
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
    best = 0
    for round, means in enumerate(history):
        if sign * means[name.text] > sign * history[best][name.text]:
            best = round
        elif round - best >= params.early_stopping_rounds:
            break
    return best

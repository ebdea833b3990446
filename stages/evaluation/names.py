"""The table of metrics, and the reading of their names."""

import re
from collections.abc import Sequence

from pipelines.errors import UserError
from stages.evaluation.losses import LOG_LOSS, RMSE
from stages.evaluation.metric import Metric, MetricName
from stages.evaluation.ranked import NDCG

METRICS: dict[str, Metric] = {"ndcg": NDCG, "rmse": RMSE, "logloss": LOG_LOSS}

_NAME = re.compile(r"(?P<base>[^@]*?)(?:@(?P<cutoff>[0-9]*))?(?P<minus>-?)")


def parse_metric(text: str) -> MetricName:
    found = _NAME.fullmatch(text)
    if found is None or (found["cutoff"] and int(found["cutoff"]) == 0):
        raise UserError(
            f"metrics: {text!r} needs a whole number of at least 1 after the @, as in ndcg@10."
        )
    base, cutoff, minus = found.groups("")
    if base not in METRICS:
        raise UserError(f"metrics: {text!r} is unknown. Choose from {', '.join(METRICS)}.")
    if (cutoff or minus) and not METRICS[base].by_query:
        raise UserError(f"metrics: only ranking metrics take @k or -. Write {base}, not {text}.")
    shown = f"{base}@{cutoff}{minus}" if cutoff else base + minus
    return MetricName(shown, METRICS[base], int(cutoff) if cutoff else None, bool(minus))


def parse_metrics(texts: Sequence[str]) -> list[MetricName]:
    if isinstance(texts, str):
        raise UserError(f"metrics must be a list, such as [{texts}].")
    names = [parse_metric(text) for text in texts]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise UserError(f"metrics lists {name.text} twice. Remove one.")
    return names

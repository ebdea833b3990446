"""The table of metrics, and the reading of their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from stages.core.errors import UserError
from stages.core.imported import import_part, is_dotted, source_files
from stages.core.names import suggestion
from stages.evaluation import losses, ranked
from stages.evaluation.auc import AUC
from stages.evaluation.metric import Metric, MetricName

METRICS: dict[str, Metric] = {
    "ndcg": ranked.NDCG,
    "dcg": ranked.DCG,
    "map": ranked.MAP,
    "pre": ranked.PRECISION,
    "recall": ranked.RECALL,
    "mrr": ranked.MRR,
    "err": ranked.ERR,
    "judged": ranked.JUDGED,
    "rmse": losses.RMSE,
    "mae": losses.MAE,
    "mphe": losses.PSEUDO_HUBER,
    "poisson-nloglik": losses.POISSON,
    "tweedie-nloglik": losses.TWEEDIE,
    "quantile": losses.QUANTILE,
    "logloss": losses.LOG_LOSS,
    "error": losses.ERROR,
    "auc": AUC,
    "mlogloss": losses.CLASS_LOG_LOSS,
    "merror": losses.CLASS_ERROR,
}

_NAME = re.compile(r"(?P<base>[^@]*?)(?:@(?P<cutoff>[0-9]*))?(?P<minus>-?)")


def parse_metric(text: str) -> MetricName:
    base, _, power = text.partition("@")
    if base in METRICS and METRICS[base].takes_power:
        if not re.fullmatch(r"1(\.[0-9]+)?", power):
            raise UserError(
                f"metrics: {text!r} needs a variance power from 1 to under 2, as in {base}@1.5."
            )
        return MetricName(text, METRICS[base], power=float(power))
    found = _NAME.fullmatch(text)
    if found is None or (found["cutoff"] and int(found["cutoff"]) == 0):
        raise UserError(
            f"metrics: {text!r} needs a whole number of at least 1 after the @, as in ndcg@10."
        )
    base, cutoff, minus = found.groups("")
    metric = _metric(base)
    if (cutoff or minus) and not metric.by_query:
        raise UserError(f"metrics: only ranking metrics take @k or -. Write {base}, not {text}.")
    shown = f"{base}@{cutoff}{minus}" if cutoff else base + minus
    return MetricName(shown, metric, int(cutoff) if cutoff else None, bool(minus))


def parse_metrics(texts: Sequence[str]) -> list[MetricName]:
    if isinstance(texts, str):
        raise UserError(f"metrics must be a list, such as [{texts}].")
    names = [parse_metric(text) for text in texts]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise UserError(f"metrics lists {name.text} twice. Remove one.")
    return names


def metric_files(texts: Sequence[str]) -> list[Path]:
    """The code of the user's metrics among `texts`, which the cache must see."""
    return source_files(text.partition("@")[0].removesuffix("-") for text in texts)


def _metric(base: str) -> Metric:
    if base in METRICS:
        return METRICS[base]
    if not is_dotted(base):
        raise UserError(
            f"metrics: {base!r} is unknown. Choose from {', '.join(METRICS)}, or name your own as "
            f"module.function. {suggestion(base, METRICS)}"
        )
    part = import_part("metrics", base)
    if not isinstance(part, Metric):
        raise UserError(
            f"metrics: {base} does not say which way is better. Decorate it with query_metric or "
            "row_metric from stages.evaluation."
        )
    return part

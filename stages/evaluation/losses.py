"""Metrics that average a loss over rows."""

import math
from functools import partial
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.stage import Array, Step
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.labels import check_classes, check_finite, check_grades, check_probabilities

_LINKS = ("identity", "logistic", "log")  # as losses.cu numbers them
_NEEDS = {
    "logistic": ("probabilities of one class", "binary:logistic"),
    "softmax": ("probabilities of several classes", "multi:softprob"),
}


def _launch(kernel: str, losses: Array, subject: Subject, *options: Any) -> list[Step]:
    targets = subject.targets
    step = subject.backend.bind(
        f"stages.evaluation.losses.{kernel}",
        subject.backend.cover(targets.rows, cost=10 * len(subject.margins)),
        *(losses, subject.margins, targets.labels, targets.rows, *options),
    )
    return [step]


def _refusal(subject: Subject, name: MetricName, need: str, objective: str) -> UserError:
    return UserError(
        f"metrics: {name.text} needs {need}, which {subject.task.objective} does not give. "
        f"Choose another metric, or set objective.name={objective}."
    )


def _bind_distance(squared: bool, losses: Array, subject: Subject, name: MetricName) -> list[Step]:
    subject.scores(name.text)
    check_finite(subject.targets, name.text)
    return _launch("distances", losses, subject, _LINKS.index(subject.link), squared)


def _bind_huber(losses: Array, subject: Subject, name: MetricName) -> list[Step]:
    subject.scores(name.text)
    check_finite(subject.targets, name.text)
    slope = subject.task.options.get("huber_slope", 1.0)
    return _launch("huber_losses", losses, subject, _LINKS.index(subject.link), slope)


def _bind_counts(losses: Array, subject: Subject, name: MetricName) -> list[Step]:
    subject.scores(name.text)
    check_grades(subject.targets, False, name.text)
    return _launch("count_losses", losses, subject, _LINKS.index(subject.link), name.power or 1.0)


def _bind_pinball(losses: Array, subject: Subject, name: MetricName) -> list[Step]:
    alphas = subject.task.options.get("quantile_alpha")
    if alphas is None:
        raise _refusal(subject, name, "quantiles", "reg:quantileerror")
    check_finite(subject.targets, name.text)
    on_device = subject.backend.to_device(np.atleast_1d(alphas), np.float64)
    return _launch("pinball_losses", losses, subject, len(subject.margins), on_device)


def _bind_classifier(
    kernel: str, link: str, losses: Array, subject: Subject, name: MetricName
) -> list[Step]:
    if subject.link != link:
        raise _refusal(subject, name, *_NEEDS[link])
    outputs = len(subject.margins)
    if link == "softmax":
        check_classes(subject.targets, outputs, name.text)
    else:
        check_probabilities(subject.targets, name.text)
    return _launch(kernel, losses, subject, *([] if kernel == "log_losses" else [outputs]))


_loss = partial(Metric, higher_is_better=False, by_query=False)

RMSE = _loss(partial(_bind_distance, True), finish=math.sqrt)
MAE = _loss(partial(_bind_distance, False))
PSEUDO_HUBER = _loss(_bind_huber)
POISSON = _loss(_bind_counts)
TWEEDIE = _loss(_bind_counts, takes_power=True)
QUANTILE = _loss(_bind_pinball)
LOG_LOSS = _loss(partial(_bind_classifier, "log_losses", "logistic"))
ERROR = _loss(partial(_bind_classifier, "mistakes", "logistic"))
CLASS_LOG_LOSS = _loss(partial(_bind_classifier, "class_log_losses", "softmax"))
CLASS_ERROR = _loss(partial(_bind_classifier, "mistakes", "softmax"))

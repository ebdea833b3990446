"""Metrics that average a loss over rows."""

import math

from pipelines.errors import UserError
from pipelines.stage import Array, Step
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.labels import check_finite, check_probabilities


def _launch(kernel: str, losses: Array, subject: Subject, *options: bool) -> Step:
    targets = subject.targets
    return subject.backend.bind(
        f"stages.evaluation.losses.{kernel}",
        subject.backend.cover(targets.rows, cost=10),
        *(losses, subject.margins[0], targets.labels, targets.rows, *options),
    )


def _bind_rmse(losses: Array, subject: Subject, name: MetricName) -> Step:
    check_finite(subject.targets, name.text)
    return _launch("squared_errors", losses, subject, subject.link == "logistic")


def _bind_log_loss(losses: Array, subject: Subject, name: MetricName) -> Step:
    if subject.link != "logistic":
        raise UserError(
            f"metrics: {name.text} needs probabilities, which {subject.task.objective} does not "
            "give. Choose another metric, or set objective.name=binary:logistic."
        )
    check_probabilities(subject.targets, name.text)
    return _launch("log_losses", losses, subject)


RMSE = Metric(_bind_rmse, higher_is_better=False, by_query=False, finish=math.sqrt)
LOG_LOSS = Metric(_bind_log_loss, higher_is_better=False, by_query=False)

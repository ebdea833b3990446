"""A user's module of objectives and metrics."""

import numpy as np

from stages.evaluation import query_metric, row_metric


def squared(margins, targets):
    return margins - targets.labels, np.ones_like(margins)


def too_short(margins, targets):
    return margins[1:], margins[1:]


def not_finite(margins, targets):
    return margins + np.nan, margins


@row_metric(higher_is_better=False)
def distance(margins, targets):
    return abs(margins - targets.labels)


@query_metric(higher_is_better=True)
def share(labels, k):
    return (labels[:k] >= 1).mean()


@query_metric(higher_is_better=True)
def forgets_to_return(labels, k):
    labels.sum()

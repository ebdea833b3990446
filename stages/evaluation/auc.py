"""The area under the ROC curve over all rows. With several classes, each against the rest."""

import numpy as np

from stages.core.backend import Grid
from stages.core.backend.base import ceil_div
from stages.core.errors import UserError
from stages.core.ranking import lay_out, order_by
from stages.core.stage import Array, Step
from stages.core.statistics import mean, weight_units
from stages.core.types import Targets
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective import ranks_queries
from stages.objective.labels import check_binary, check_classes

_KERNELS = "stages.evaluation.auc"
_TILE = 256


def _bind(values: Array, subject: Subject, name: MetricName) -> list[Step]:
    backend, targets, rows = subject.backend, subject.targets, subject.targets.rows
    classes = _classes(subject, name)
    units = weight_units(targets.weights, backend)
    counted = classes if units is None else classes[units > 0]
    if int(counted.min()) == int(counted.max()):
        raise UserError(
            f"metrics: auc needs rows of two classes, and {targets.source} has only one. "
            "Choose another metric, or other data."
        )
    # A row's value counts by its weight, which makes a class count by its share of the weight.
    if subject.link == "softmax":
        scores, factor = backend.empty(subject.margins.shape, np.float32), 1.0
        grid = backend.cover(rows, cost=40 * len(scores))
        arguments = (scores, subject.margins, len(scores), rows)
        steps: list[Step] = [backend.bind(f"{_KERNELS}.class_chances", grid, *arguments)]
        contests = list(enumerate(scores))
    else:
        factor = 1 / mean(classes.astype(np.float32), targets.weights, backend)
        steps, contests = [backend.clear(values)], [(1, subject.scores(name.text))]

    one_list = lay_out(Targets(rows, None), backend)
    tile_count = ceil_div(rows, _TILE)
    through, tiles = backend.empty(rows, np.int64), backend.zeros(tile_count + 1, np.int64)
    for positive, chances in contests:
        negatives = (classes != positive).astype(np.int64) * (1 if units is None else units)
        order = order_by(chances, one_list, backend)
        sums = (through, tiles, order.output)
        steps += [
            *order.steps,
            backend.bind(f"{_KERNELS}.sum_tiles", Grid(tile_count, _TILE), *sums, negatives, rows),
            backend.bind(f"{_KERNELS}.join_tiles", Grid(threads=1024), tiles, len(tiles)),
            backend.bind(
                f"{_KERNELS}.beaten_shares",
                backend.cover(rows, cost=10),
                *(values, *sums, chances, classes, positive, factor, rows),
            ),
        ]
    return steps


def _classes(subject: Subject, name: MetricName) -> Array:
    """int32 (rows,)."""
    if ranks_queries(subject.task):
        raise UserError(
            f"metrics: auc compares rows across queries, which the scores of "
            f"{subject.task.objective} do not allow. Choose a ranking metric, such as map."
        )
    labels: Array = subject.targets.labels
    if subject.link == "softmax":
        check_classes(subject.targets, len(subject.margins), name.text)
        return labels.astype(np.int32)
    check_binary(subject.targets, name.text)
    return (labels > 0.5).astype(np.int32)


AUC = Metric(_bind, higher_is_better=True, by_query=False)

"""What a margin means under each objective."""

import numpy as np

from pipelines.stage import Array
from stages.backend import Backend
from stages.objective import link_of
from stages.types import Model, Scores, Task

_WORK_PER_CELL = 60


def output_names(model: Model) -> tuple[str, ...]:
    """The class or quantile of each of several outputs, or else its number."""
    outputs, alphas = model.task.outputs, model.task.options.get("quantile_alpha")
    if isinstance(alphas, list | tuple) and len(set(alphas)) == outputs:
        return tuple(f"{alpha:g}" for alpha in alphas)
    classes = model.schema.classes
    return classes if len(classes) == outputs else tuple(map(str, range(outputs)))


def apply_link(scores: Scores, task: Task, backend: Backend) -> Array:
    """The predictions, float32 (outputs, rows): probabilities for a classifier, else margins."""
    if link_of(task) == "identity":
        return scores.margins
    outputs, rows = scores.margins.shape
    probabilities = backend.empty((outputs, rows), np.float32)
    backend.run(
        "stages.model.link.softmax",
        backend.cover(rows, cost=outputs * _WORK_PER_CELL),
        *(probabilities, scores.margins, rows, outputs),
    )
    return probabilities

"""What a margin means under each objective."""

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import Model, Scores, Task
from stages.objective import link_of

_WORK_PER_CELL = 60


def output_names(model: Model) -> tuple[str, ...]:
    """The class or quantile of each of several outputs, or else its number."""
    outputs, alphas = model.task.outputs, model.task.options.get("quantile_alpha")
    if isinstance(alphas, list | tuple) and len(set(alphas)) == outputs:
        return tuple(f"{alpha:g}" for alpha in alphas)
    classes = model.schema.classes
    return classes if len(classes) == outputs else tuple(map(str, range(outputs)))


def apply_link(scores: Scores, task: Task, backend: Backend) -> Array:
    """The predictions, float32 (outputs, rows): probabilities, means or the margins themselves."""
    if link_of(task) == "identity":
        return scores.margins
    outputs, rows = scores.margins.shape
    kernel = "exponentiate" if link_of(task) == "log" else "softmax"
    predictions = backend.empty((outputs, rows), np.float32)
    backend.run(
        f"stages.model.link.{kernel}",
        backend.cover(rows, cost=outputs * _WORK_PER_CELL),
        *(predictions, scores.margins, rows, outputs),
    )
    return predictions

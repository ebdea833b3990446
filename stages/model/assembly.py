"""The stage that turns what the boosting loop collected into a model."""

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Schema, Task, Tree
from stages.evaluation import StoppingParams, best_round
from stages.model.forest import join_trees

# Growth clamps gains here, and can no longer tell such splits apart.
_GAIN_LIMIT = np.float32(3e38)


def assemble(
    trees: list[tuple[Tree, ...]],
    history: list[dict[str, float]] | None,
    task: Task,
    schema: Schema,
    params: StoppingParams,
) -> Model:
    """The model, with its best round if training watched validation data.

    `trees` holds a tree for each output of each round, and `history` each round's metrics.
    """
    forest = join_trees([tree for grown in trees for tree in grown])
    if not (
        np.isfinite(forest.nodes["value"]).all() and (forest.nodes["gain"] < _GAIN_LIMIT).all()
    ):
        raise UserError(
            "Leaves or gains have outgrown float32. Lower tree.learning_rate, or scale the labels "
            "and weights down."
        )
    return Model(forest, task, schema, best_round(history, params) if history else None)

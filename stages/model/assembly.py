"""The stage that turns what the boosting loop collected into a model."""

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Cuts, Model, Schema, Task, Tree
from stages.evaluation import StoppingParams, best_round
from stages.model.forest import join_trees
from stages.model.relative import without_unused_relative

# Growth clamps gains here, and can no longer tell such splits apart.
_GAIN_LIMIT = np.float32(3e38)


def assemble(
    trees: list[tuple[Tree, ...]],
    history: list[dict[str, float]] | None,
    task: Task,
    schema: Schema,
    params: StoppingParams,
    cuts: Cuts | None = None,
) -> Model:
    """The model, with its best round if training watched validation data.

    `trees` holds a tree for each output of each round, and `history` each round's metrics.
    `cuts` are needed where they have relative features.
    """
    forest = join_trees([tree for grown in trees for tree in grown])
    if not (
        np.isfinite(forest.nodes["value"]).all() and (forest.nodes["gain"] < _GAIN_LIMIT).all()
    ):
        raise UserError(
            "Leaves or gains have outgrown float32. Lower tree.learning_rate, or scale the labels "
            "and weights down."
        )
    best = best_round(history, params) if history else None
    relative = cuts.relative if cuts else None
    return without_unused_relative(Model(forest, task, schema, best, relative))

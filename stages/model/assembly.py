"""The stage that turns what the boosting loop collected into a model."""

from stages.evaluation import StoppingParams, best_round
from stages.model.forest import join_trees
from stages.types import Model, Schema, Task, Tree


def assemble(
    trees: list[tuple[Tree, ...]],
    history: list[dict[str, float]] | None,
    task: Task,
    schema: Schema,
    params: StoppingParams,
) -> Model:
    """`trees` holds a tree for each output of each round; `history`, each round's metrics."""
    forest = join_trees([tree for grown in trees for tree in grown])
    return Model(forest, task, schema, best_round(history, params) if history else None)

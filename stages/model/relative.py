"""A model's relative features, which its trees number after the schema's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from stages.core.types import Model, RelativeFeature
from stages.model.forest import scoring_forest, split_features


def sources_of(model: Model) -> np.ndarray:
    """int64: for each feature that a tree may split on, the schema's from which it is made."""
    return RelativeFeature.sources(len(model.schema.names), model.relative)


def split_names(model: Model) -> tuple[str, ...]:
    """The name of each feature that a tree may split on, such as `price` and `z(price)`."""
    return *model.schema.names, *(each.name_in(model.schema) for each in model.relative or ())


def used_features(model: Model) -> list[int]:
    """The schema's features that some tree splits on, as they are or relative to the query."""
    return sorted({*sources_of(model)[split_features(model.forest)].tolist()})


def scoring_model(model: Model) -> Model:
    """With only the trees in use, and the relative features that they split on."""
    return without_unused_relative(replace(model, forest=scoring_forest(model)))


def without_unused_relative(model: Model) -> Model:
    """Drops those that no tree splits on, so that scoring need not compute them."""
    if not model.relative:
        return model
    first = len(model.schema.names)
    used = [model.relative[f - first] for f in split_features(model.forest) if f >= first]
    return _renumbered(model, used)


def with_same_relative(models: Sequence[Model]) -> list[Model]:
    """The same models, numbering their relative features alike, so that their trees can mix."""
    every = {each for model in models for each in model.relative or ()}
    return [_renumbered(model, every) if every else model for model in models]


def _renumbered(model: Model, relative: Iterable[RelativeFeature]) -> Model:
    """`relative` has all that the trees split on. Like forms go together, as kernels prefer."""
    first, new = len(model.schema.names), sorted(relative, key=lambda each: (each.form, each))
    place_of = {each: first + place for place, each in enumerate(new)}
    # The last entry is for leaves, whose feature is -1.
    places = np.array([*range(first), *(place_of.get(f, -1) for f in model.relative or ()), -1])
    nodes = model.forest.nodes.copy()
    nodes["feature"] = places[nodes["feature"]]
    return replace(model, forest=replace(model.forest, nodes=nodes), relative=tuple(new) or None)

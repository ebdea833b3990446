"""What a run keeps of its evaluations, and what it warns about once the model is trained."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.store import save_value
from stages.core.types import Evaluation, Model, Schema, Targets
from stages.growth import TreeParams
from stages.growth.constraints import by_place
from stages.ingest.messages import listed
from stages.objective.task import objective_warnings

_NOTABLE_TIE_EFFECT = 0.001
_MANY_VALUES = 100
_DOMINANT_SHARE = 0.2


@dataclass(frozen=True)
class Review:
    evaluations: dict[str, Evaluation]
    """By split."""
    warnings: tuple[str, ...]
    text: str | None
    """The warnings as one block, for the terminal."""
    constraints: str | None = None
    """The constrained features, by name."""


def review(
    model: Model,
    train: Evaluation | None,
    valid: Evaluation | None,
    test: Evaluation | None,
    params: TreeParams,
    targets: Targets | None = None,
    encoded: Schema | None = None,
) -> Review:
    """`targets` are the training data's, and `encoded` its schema under target statistics."""
    splits = {"train": train, "valid": valid, "test": test}
    evaluations = {split: found for split, found in splits.items() if found is not None}
    warnings = model_warnings(model, params, encoded)
    warnings += () if targets is None else objective_warnings(targets, model.task)
    for split, evaluation in evaluations.items():
        warnings += tie_warnings(evaluation, split)
    return Review(evaluations, warnings, "\n".join(warnings) or None, _constraints(model, params))


def save_evaluations(evaluations: dict[str, Evaluation], folder: Path) -> None:
    """A stored value for each split, which `load_value(folder / split, Evaluation)` reads."""
    folder.mkdir()
    for split, evaluation in evaluations.items():
        save_value(evaluation, folder / split)


def tie_warnings(evaluation: Evaluation, split: str) -> tuple[str, ...]:
    means = evaluation.by_tie_rule
    if not means or max(means.values()) - min(means.values()) < _NOTABLE_TIE_EFFECT:
        return ()
    shown = ", ".join(f"{mean:.4f} under {rule}" for rule, mean in means.items())
    metric = next(iter(evaluation.means))
    return (f"Tied scores move {split} {metric}: {shown}. evaluation.ties picks the rule.",)


def model_warnings(
    model: Model, params: TreeParams, encoded: Schema | None = None
) -> tuple[str, ...]:
    nodes = model.forest.nodes
    if params.learning_rate == 0:
        return (
            "tree.learning_rate=0 makes every new leaf 0, so the model is constant "
            "and training moves no score. Raise it.",
        )
    if len(nodes) and (nodes["feature"] < 0).all():
        remedy = _why_no_split(float(nodes["cover"].max()), params)
        return (f"No tree could split, so every row gets the same score. {remedy}",)
    return _category_warnings(model, params, encoded or model.schema)


def _category_warnings(model: Model, params: TreeParams, schema: Schema) -> tuple[str, ...]:
    """`schema` says which features the trees saw as categories."""
    sizes = {f: len(texts) for f, texts in schema.categories.items() if len(texts) > _MANY_VALUES}
    if not sizes or params.cat_smooth or params.cat_l2 or params.rare_rows:
        return ()
    features = model.forest.nodes["feature"]
    features = features[features >= 0]
    counts = {feature: int((features == feature).sum()) for feature in sizes}
    share = sum(counts.values()) / max(len(features), 1)
    if share < _DOMINANT_SHARE:
        return ()
    used = sorted(filter(counts.__getitem__, sizes), key=counts.__getitem__, reverse=True)
    named = ", ".join(f"{schema.names[f]!r} ({sizes[f]:,} values)" for f in used[:3])
    return (
        f"{share:.0%} of the splits are on large categories: {named}. Such splits tend to memorise "
        "the training rows. Set target_statistics.enabled=true, or tree.cat_smooth=10 "
        "tree.cat_l2=10, or leave them out (data.ignore).",
    )


def _constraints(model: Model, params: TreeParams) -> str | None:
    names = model.schema.names
    placed = by_place(params, model.schema)
    groups = [
        (word, [place for place, own in enumerate(placed.directions) if own == direction])
        for word, direction in (("rising", 1), ("falling", -1))
    ]
    groups += [("may interact", [*map(int, group)]) for group in placed.interaction_constraints]
    parts = [f"{word}: {listed([names[p] for p in places])}" for word, places in groups if places]
    return "; ".join(parts) or None


def _why_no_split(cover: float, params: TreeParams) -> str:
    if cover == 0:
        return "No row had a gradient: check that data.label varies, within queries for ranking."
    if cover < 2 * params.min_child_weight:
        return (
            f"The hessians add up to {cover:.3g}, and each side of a split needs "
            f"tree.min_child_weight={params.min_child_weight:g}. Lower it, or add rows."
        )
    limits = ("min_split_loss", "reg_alpha", "min_child_weight", "reg_lambda")
    remedies = [f"lower tree.{key}" for key in limits if getattr(params, key) > 0]
    if params.max_leaves == 1:
        remedies = ["raise tree.max_leaves"]
    return ", or ".join(["Check that the labels and features vary", *remedies]) + "."

"""An ablation's findings, and the settings that train on the proposed features alone."""

from collections.abc import Mapping, Sequence
from typing import Any

from stages.analysis.ablation.elimination import Elimination, Kept, Measure, without
from stages.analysis.ablation.planning import Ablation
from stages.analysis.comparison.result import MetricDifference
from stages.analysis.comparison.text import brief, table
from stages.core.errors import UserError
from stages.core.params import Config
from stages.core.search import Proposal
from stages.core.types import Schema
from stages.ingest.columns.names import Names

_MOST_LINES = 30
# They count or name the features, and would not fit fewer columns.
_BY_FEATURE = (
    ("tree", "monotone_constraints"),
    ("tree", "interaction_constraints"),
    ("sampling", "feature_weights"),
)


def propose_features(ablation: Ablation, measure: Measure, config: Config) -> Proposal:
    if config["sampling"]["features"]:
        raise UserError("pipeline=ablate starts from all features. Unset sampling.features.")
    trials = Elimination(ablation, measure)
    kept = trials.smallest()
    keep, against_all = trials.features(kept), trials.difference(kept, trials.whole)
    effects = {name: _effect(name, kept, trials, ablation) for name in trials.whole}
    sign = 1 if ablation.higher_is_better else -1

    def order(name: str) -> tuple[bool, float]:
        effect = effects[name]["in_proposal"] or effects[name]
        return name not in kept, sign * effect["difference"]

    effects = {name: effects[name] for name in sorted(effects, key=order)}
    settings = _settings(keep, ablation.schema, config)
    verdict = _verdict(len(keep), against_all, effects, ablation)
    figures = {
        "keep": keep,
        "verdict": verdict,
        "metric": ablation.metric,
        "margin": ablation.margin,
        "against_all": against_all,
        "features": effects,
        "settings": settings,
    }
    return Proposal(settings, figures, "\n".join([verdict, "", *_lines(effects, ablation.metric)]))


def _effect(name: str, kept: Kept, trials: Elimination, ablation: Ablation) -> dict[str, Any]:
    """What leaving the group out does to the model with all features, and to the proposed one."""

    def left_out_of(whole: Kept) -> dict[str, Any]:
        found = trials.difference(without(whole, name), whole)
        return {key: getattr(found, key) for key in ("difference", "interval", "p_value")}

    return {
        **left_out_of(trials.whole),
        "kept": name in kept,
        "in_proposal": left_out_of(kept) if name in kept and len(kept) > 1 else None,
        "members": ablation.groups[name],
    }


def _settings(keep: Sequence[str], schema: Schema, config: Config) -> dict[str, Any]:
    """A table's other columns are ignored, so that serving does without them.

    Naming the kept ones in `data.features` instead would vouch for one that leaks the label.
    """
    data, dropped = config["data"], set(schema.names).difference(keep)
    naming = {key: data[key] for key in ("features", "categorical") if data[key]}
    # Only a table without a header has a record of which column stood where.
    has_places = any(isinstance(column, int) for each in naming.values() for column in each)
    is_table = schema.index_base is None and bool(schema.roles)
    if not dropped:
        return {}
    if (
        not is_table
        or (has_places and not schema.headerless)
        or any(config[section][key] for section, key in _BY_FEATURE)
    ):
        return {"sampling.features": list(keep)}
    names = Names(schema.headerless or schema.names, "")
    ignored = [name for name in schema.names if name in dropped - {*schema.roles.values()}]
    return {"data.ignore": [*data["ignore"], *ignored]} | {
        f"data.{key}": [column for column in columns if names.find(column) not in dropped]
        for key, columns in naming.items()
    }


def _verdict(
    count: int, found: MetricDifference, effects: Mapping[str, Any], ablation: Ablation
) -> str:
    whole, margin = len(ablation.schema.names), f"{ablation.margin:g}"
    lines = [f"Keep all {whole:,} features: no fewer are clearly within {margin} of them."]
    if count < whole:
        test = f"95% interval {_interval(found.interval)}" if found.interval else "untested"
        lines = [
            f"Keep {count:,} of {whole:,} features. They are within {margin} of all: "
            f"{ablation.metric} {found.model:.4f} against {found.baseline:.4f}, "
            f"{found.difference:+.4f} ({test})."
        ]
    lines.append(f"On {ablation.description}, which chose the features and so flatter them.")
    intervals = [effect["interval"] for effect in effects.values() if effect["interval"]]
    if intervals and min(high - low for low, high in intervals) > 2 * ablation.margin:
        lines.append(
            "Every interval is wider than the margin, so features may be kept by chance. "
            "Give more queries, or raise ablate.margin."
        )
    return "\n".join(lines)


def _lines(effects: Mapping[str, Any], metric: str) -> list[str]:
    rows = [
        [
            brief(name),
            "keep" if effect["kept"] else "drop",
            f"{effect['difference']:+.4f}",
            _interval(effect["interval"]),
            f"{effect['in_proposal']['difference']:+.4f}" if effect["in_proposal"] else "-",
        ]
        for name, effect in [*effects.items()][:_MOST_LINES]
    ]
    heads = ["without", "", metric, "95% interval", "in the proposal"]
    more = len(effects) - len(rows)
    return [*table(heads, rows, str.rjust), *[f"and {more:,} more in the report"] * bool(more)]


def _interval(ends: Sequence[float] | None) -> str:
    return " to ".join(f"{end:+.4f}" for end in ends) if ends else "-"

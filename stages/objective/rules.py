"""What an objective asks of the data, so that the readers can refuse a label with its line."""

from dataclasses import dataclass

from stages.ingest import ReadingRules
from stages.objective.params import OBJECTIVES, ObjectiveParams


@dataclass(frozen=True)
class LabelRules(ReadingRules):
    """Given the name of a built-in objective, it takes that objective's traits."""

    def __post_init__(self) -> None:
        if known := OBJECTIVES.get(self.objective):
            vars(self).update(labels=known.labels, ranks=known.ranks)


def label_rules(params: ObjectiveParams) -> LabelRules:
    objective, options = params.objective, params.options()
    return LabelRules(
        params.name,
        options.get("ndcg_exp_gain", True),
        options.get("num_class"),
        labels=objective.labels,
        ranks=objective.ranks,
    )

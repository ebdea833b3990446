"""Which features earn their cost: what conf/pipeline/ablate.yaml tells the engine's search."""

from stages.analysis.ablation.planning import AblateParams, no_baseline, no_test_data, plan_ablation
from stages.analysis.ablation.proposal import propose_features

__all__ = ["AblateParams", "no_baseline", "no_test_data", "plan_ablation", "propose_features"]

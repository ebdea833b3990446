"""Small training runs whose model digests a GPU wrote down."""

from dataclasses import dataclass, field, replace

import numpy as np

from stages.cuts import CutParams
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model import model_digest
from stages.objective import ObjectiveParams
from stages.relative import RelativeParams
from stages.sampling import SamplingParams
from stages.target_statistics import TargetStatisticsParams
from stages.training import Settings, train
from tests.growth.growing import categorical, compressed


@dataclass(frozen=True)
class Case:
    objective: dict = field(default_factory=dict)
    sampling: dict = field(default_factory=dict)
    tree: dict = field(default_factory=dict)
    max_bin: int = 256
    rows: int = 3000
    features: int = 40
    query_size: int = 30
    grades: int = 4
    missing: float = 0.1
    weighted: bool = False
    positioned: bool = False
    propensities: bool = False
    base_margin: bool = False
    target_statistics: TargetStatisticsParams = field(default_factory=TargetStatisticsParams)
    relative: tuple = ()
    categorical: bool = False
    many_categories: int = 0
    absent: str | None = None
    present: int = 1
    """One cell in this many is not zero."""
    rounds: int = 6
    seed: int = 0


SAMPLED = {"lambdarank_pair_method": "mean"}
UNNORMALISED = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}

CASES = {
    "ndcg": Case(),
    "no missing values": Case(missing=0.0),
    "many bins": Case(max_bin=700),
    "many features": Case(features=300, rows=1000),
    "categories": Case(categorical=True),
    "category limits": Case(
        tree={"max_cat_to_onehot": 8, "max_cat_threshold": 3}, categorical=True
    ),
    "many categories": Case(many_categories=3000, tree={"min_child_weight": 0.01}),
    "many categories and bins": Case(
        {"name": "reg:squarederror"},
        tree={"max_cat_threshold": 400},
        many_categories=900,
        max_bin=1500,
    ),
    "many categories in sparse rows": Case(
        {"name": "reg:squarederror"},
        many_categories=600,
        absent="zero",
        present=200,
        features=120,
        missing=0.0,
    ),
    "absent is zero": Case(absent="zero", missing=0.3),
    "absent is missing": Case(absent="missing", missing=0.7),
    "few bins": Case(max_bin=8),
    "long queries": Case(rows=9000, query_size=3000),
    "weights": Case(weighted=True),
    "narrow sums": Case(tree={"precision": "narrow"}),
    "many rows": Case(rows=300_000, features=8, query_size=120),
    "linear gain": Case({"ndcg_exp_gain": False, "lambdarank_num_pair_per_sample": 70}),
    "no normalisation": Case(UNNORMALISED),
    "squared error": Case({"name": "reg:squarederror"}, weighted=True),
    "logistic": Case({"name": "binary:logistic", "scale_pos_weight": 3.0}, grades=2),
    "pairwise": Case({"name": "rank:pairwise"}, weighted=True),
    "map": Case({"name": "rank:map"}, grades=2),
    "sampled pairs": Case({**SAMPLED, "lambdarank_num_pair_per_sample": 3}),
    "sampled pairs for map": Case({**SAMPLED, "name": "rank:map"}, grades=2, weighted=True),
    "sampled pairs, not normalised": Case(
        {**SAMPLED, **UNNORMALISED, "name": "rank:pairwise", "lambdarank_num_pair_per_sample": 2}
    ),
    "debiasing": Case({"lambdarank_unbiased": True}, grades=2),
    "debiasing by a position column": Case(
        {**SAMPLED, "lambdarank_unbiased": True, "lambdarank_bias_norm": 0.5}, positioned=True
    ),
    "yetirank": Case({"name": "rank:yetirank"}),
    "yetirank on long, weighted queries": Case(
        {"name": "rank:yetirank", "yetirank_draws": 3, "yetirank_decay": 0.99},
        rows=9000,
        query_size=3000,
        weighted=True,
    ),
    "query rmse": Case({"name": "rank:query_rmse"}, weighted=True),
    "xendcg": Case({"name": "rank:xendcg"}),
    "label gain": Case({"label_gain": (0, 1, 1.5, 20)}),
    "absolute error": Case({"name": "reg:absoluteerror"}, {"subsample": 0.7}, grades=500),
    "absolute error in deep trees": Case(
        {"name": "reg:absoluteerror"}, tree={"max_depth": 12}, grades=500, rows=20_000, features=8
    ),
    "weighted quantiles": Case(
        {"name": "reg:quantileerror", "quantile_alpha": (0.1, 0.75)}, grades=500, weighted=True
    ),
    "constrained quantiles": Case(
        {"name": "reg:quantileerror", "quantile_alpha": (0.1, 0.75)},
        tree={"monotone_constraints": (1, -1)},
        grades=500,
    ),
    "yetirank on fine grades": Case({"name": "rank:yetirank"}, grades=500),
    "pseudo-Huber on distant labels": Case(
        {"name": "reg:pseudohubererror"}, grades=500, weighted=True
    ),
    "plain weights": Case({"rescale": False}, weighted=True),
    "pseudo-Huber": Case({"name": "reg:pseudohubererror", "huber_slope": 2.0}, weighted=True),
    "Poisson": Case({"name": "count:poisson"}, grades=9),
    "Tweedie": Case({"name": "reg:tweedie", "tweedie_variance_power": 1.25}, weighted=True),
    "logistic regression": Case({"name": "reg:logistic"}, grades=2),
    "softmax": Case({"name": "multi:softmax", "num_class": 4}),
    "propensities": Case({"propensity_floor": 0.05}, propensities=True),
    "propensities of pairs": Case({"name": "rank:pairwise"}, propensities=True, weighted=True),
    "multiclass": Case({"name": "multi:softprob", "num_class": 4}, weighted=True),
    "given intercept": Case({"name": "binary:logistic", "base_score": 0.25}, grades=2),
    "base margin": Case({"name": "reg:squarederror"}, base_margin=True),
    "uniform rows": Case(sampling={"subsample": 0.5}),
    "whole queries": Case(sampling={"subsample": 0.5, "sampling_method": "query"}),
    "gradient-based rows": Case(sampling={"subsample": 0.3, "sampling_method": "gradient_based"}),
    "columns": Case(
        sampling={"colsample_bytree": 0.7, "colsample_bylevel": 0.7, "colsample_bynode": 0.7}
    ),
    "weighted columns": Case(
        sampling={"colsample_bytree": 0.9, "feature_weights": tuple(map(float, range(40)))}
    ),
    "regularisers": Case(
        tree={"reg_alpha": 0.1, "reg_lambda": 3.0, "min_split_loss": 0.05, "max_delta_step": 0.5}
    ),
    "leaf limit": Case(tree={"max_leaves": 9, "min_child_weight": 0.1}),
    "best first": Case(
        tree={"grow_policy": "lossguide", "max_leaves": 300, "max_depth": 0, "min_child_weight": 0}
    ),
    "deep": Case({"name": "reg:squarederror"}, tree={"max_depth": 16}, rows=20_000, features=8),
    "extra trees": Case(tree={"extra_trees": True}),
    "extra trees on categories": Case(tree={"extra_trees": True}, categorical=True, max_bin=700),
    "symmetric": Case(tree={"grow_policy": "symmetric"}),
    "symmetric, constrained and sampled": Case(
        sampling={"colsample_bytree": 0.7, "colsample_bylevel": 0.7, "subsample": 0.8},
        tree={"grow_policy": "symmetric", "monotone_constraints": (1, -1), "extra_trees": True},
    ),
    "symmetric on categories": Case(tree={"grow_policy": "symmetric"}, categorical=True),
    "symmetric on many categories": Case(
        tree={"grow_policy": "symmetric", "min_child_weight": 0.01}, many_categories=400
    ),
    "target statistics": Case(
        many_categories=400, weighted=True, target_statistics=TargetStatisticsParams(True)
    ),
    "target statistics from folds": Case(
        many_categories=400,
        target_statistics=TargetStatisticsParams(True, within_queries=False, folds=5),
    ),
    "relative features": Case(features=12, relative=("z", "minmax", "rank")),
    "relative forms of the best features": Case(features=70, relative=("z",)),
    "relative features of long queries": Case(
        {"name": "rank:yetirank"}, rows=9000, features=6, query_size=3000, relative=("z", "rank")
    ),
    "relative features beside categories": Case(
        tree={"monotone_constraints": (1,)}, many_categories=400, relative=("minmax", "rank")
    ),
    "smoothed categories": Case(
        tree={"cat_smooth": 10.0, "cat_l2": 5.0, "min_cat_rows": 6.0}, many_categories=400
    ),
    "constraints": Case(
        tree={"monotone_constraints": (1, 0, -1), "interaction_constraints": ((0, 1, 2), (2, 3))}
    ),
}


def dataset(case, backend):
    """Built from raw generator bits by exact arithmetic, so it is the same on every machine."""
    bits = np.random.PCG64(case.seed)

    def whole(limit, *shape):
        return (bits.random_raw(int(np.prod(shape))) % limit).astype(np.int64).reshape(shape)

    x = whole(2000, case.rows, case.features)
    signal = x[:, 0] + x[:, 1] * x[:, -1] // 2000 + whole(1000, case.rows)
    x = np.where(np.arange(case.features) % 3 == 2, x // 300, (x - 1000) / 64).astype(np.float32)
    x[whole(1000, *x.shape) < 1000 * case.missing] = np.nan
    ends = np.cumsum(1 + whole(2 * case.query_size, case.rows))
    sizes = np.diff(np.r_[0, ends[ends < case.rows], case.rows])
    counts = {0: 3, 1: 50, 2: 7} if case.categorical else {}
    for feature, count in counts.items():
        x[:, feature] = np.floor(x[:, feature] + 16) % count
    if case.present > 1:
        x[whole(case.present, *x.shape) > 0] = 0
    if case.many_categories:
        counts = {4: case.many_categories, 37: 300}
        for feature, count in counts.items():
            codes = whole(count, case.rows) * whole(count, case.rows) // count
            x[:, feature] = np.where(np.isnan(x[:, feature]), np.nan, codes)
            signal = (signal + codes * 7919 % 2000) * 5 // 7
    ranks = case.objective.get("name", "rank:").startswith("rank:")
    data = from_arrays(
        x,
        signal * case.grades // 5000,
        backend=backend,
        group=sizes if ranks else None,
        weights=(1 + whole(8, case.rows)) / 4 if case.weighted else None,
        query_weights=(1 + whole(8, len(sizes))) / 4 if case.weighted and ranks else None,
        positions=whole(40, case.rows) if case.positioned else None,
        base_margin=whole(64, case.rows) / 32 if case.base_margin else None,
    )
    if case.propensities:
        chances = backend.to_device((1 + whole(64, case.rows)) / 64, np.float32)
        data = replace(data, targets=replace(data.targets, propensities=chances))
    data = categorical(counts)(data, backend)
    return compressed(case.absent == "zero")(data, backend) if case.absent else data


def settings_of(case):
    return Settings(
        case.rounds,
        case.seed,
        CutParams(case.max_bin),
        ObjectiveParams(**{"name": "rank:ndcg", **case.objective}),
        SamplingParams(**case.sampling),
        TreeParams(**case.tree),
        target_statistics=case.target_statistics,
        relative=RelativeParams(True, case.relative) if case.relative else RelativeParams(),
    )


def digest(case, backend, eager=False):
    trained = train(dataset(case, backend), settings_of(case), backend, eager=eager)
    return model_digest(trained.model)

"""The estimator for learning to rank."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from rankline.estimators.base import Estimator, replaces_model
from rankline.estimators.functions import FunctionMetric
from rankline.estimators.inputs import Rows, given_sets
from rankline.estimators.parameters import metric_functions, settings_from, with_shared_parameters
from stages.core.errors import UserError
from stages.core.interrupts import keeps_ctrl_c
from stages.core.types import Dataset, Model
from stages.evaluation import evaluate, parse_metric
from stages.ingest.formats.frames import as_frame
from stages.model.loaded.queries import query_columns, query_ids_of, with_queries, without
from stages.model.loaded.wording import speaks_of, speaks_of_arguments, warn
from stages.model.predict import predict

_GIVE_QUERIES = (
    "Give qid or group, which is [len(X)] for one list. In a search, give X as a data frame with a "
    "qid column, or call sklearn.set_config(enable_metadata_routing=True) and give the search qid."
)


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class Ranker(Estimator):
    """Gradient-boosted trees that order the rows of each query, in scikit-learn's style.

    Args:
        objective: `rank:ndcg`, `rank:map`, `rank:pairwise`, `rank:xendcg`, `rank:yetirank` or
            `rank:query_rmse`; your own objective's dotted path; or a function of `(y_true,
            margins)` that gives gradients and hessians.
        ndcg_exp_gain: Whether a label's gain is `2**label - 1`, and not the label. Default: True.
        label_gain: The gain of labels 0, 1, 2 and so on, in place of either.
        lambdarank_pair_method: `topk` pairs the best rows with all others, and `mean` draws pairs.
            Default: `topk`.
        lambdarank_num_pair_per_sample: How many best rows, or how many pairs for each row. Default:
            32, or 1 under `mean`.
        lambdarank_normalization: Whether a query's gradients are scaled down by their sum. Default:
            True.
        lambdarank_score_normalization: Whether a pair's worth is divided by its score gap. Default:
            True.
        lambdarank_unbiased: Whether position bias is learnt from clicks, and corrected. Default:
            False.
        lambdarank_bias_norm: Higher values shrink that correction. Default: 1.
        yetirank_draws, yetirank_decay: Noisy rankings a round, and the fall in a pair's weight with
            each rank. Default: 10 and 0.85.
        propensity_floor: No click weighs more than 1 over this. Default: 0.01.
        ties: How metrics order rows of equal score. `average`, the default, takes the mean over all
            orders; `input` keeps their order, as XGBoost does; `worst` takes the worst.
        relevance_threshold: The lowest relevant label for `map`, `recall`, `pre` and `mrr`.
        err_max_grade: The best possible grade for `err`. Default: 4.
        relative: Whether the trees also see each numeric feature relative to the other rows of its
            query. Scoring then needs the queries too. Default: False.
        relative_forms: A list of `z`, `minmax` and `rank`. Default: `["z"]`.
        relative_features: The features that get them, by name or glob.
        relative_max_features: Otherwise, how many get them: those that agree best with the labels.
            Default: 48.
    """

    objective: str | Callable[..., Any] = "rank:ndcg"
    ndcg_exp_gain: bool | None = None
    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None
    lambdarank_unbiased: bool | None = None
    lambdarank_bias_norm: float | None = None
    label_gain: Sequence[float] | None = None
    yetirank_draws: int | None = None
    yetirank_decay: float | None = None
    propensity_floor: float | None = None
    ties: str | None = None
    relevance_threshold: float | None = None
    err_max_grade: float | None = None
    relative: bool | None = None
    relative_forms: Sequence[str] | None = None
    relative_features: Sequence[str] | None = None
    relative_max_features: int | None = None
    _label_kinds = ("grades", "gains")
    _ranks = True
    # Under scikit-learn's metadata routing, what a search is given reaches the ranker unasked.
    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__predict: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = dict.fromkeys(
        ("qid", "sample_weight", "base_margin", "propensity"), True
    )

    @replaces_model
    @speaks_of({"data.weight": "row_weight"})
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        qid: Any = None,
        group: Any = None,
        sample_weight: Any = None,
        row_weight: Any = None,
        base_margin: Any = None,
        position: Any = None,
        propensity: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_qid: Sequence[Any] | None = None,
        eval_group: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        eval_propensity: Sequence[Any] | None = None,
        xgb_model: Any = None,
        feature_weights: Any = None,
        verbose: int = False,
        progress: bool = False,
    ) -> Self:
        """Trains on the rows of some queries, from the start or on top of `xgb_model`.

        Args:
            X: (rows, features): a NumPy or CuPy array, a SciPy sparse matrix, a pandas or Polars
                frame, or an Arrow table. A frame's text columns are categories.
            y: (rows,): each row's relevance, of 0 or more.
            qid: (rows,): each row's query id, in any order. By default, a frame's column `qid`,
                `query`, `query_id` or `group`. Without queries, it warns and ranks one list, or
                refuses where there are relative features.
            group: (queries,): in place of `qid`, each query's size in turn.
            sample_weight: The queries' weights, as in XGBoost: one a query, or one a row.
            row_weight: (rows,): weights that may vary within a query.
            base_margin: (rows,): scores to start from.
            position: (rows,): where each row was shown, for `lambdarank_unbiased`.
            propensity: (rows,): the chance that each row was looked at.
            eval_set: `(X, y)` pairs to measure after each round. Early stopping watches the last.
            eval_qid, eval_group, sample_weight_eval_set, base_margin_eval_set, eval_propensity:
                Lists, with an item for each of those.
            xgb_model: A model to continue from its best round: an estimator, a loaded model, a
                run, a model's path, or XGBoost's estimator or booster.
            feature_weights: (features,): as the parameter, for this fit.
            verbose: Prints the metrics every so many rounds.
            progress: Whether to show a progress bar.

        Returns:
            The estimator.

        Raises:
            UserError: If the data or a parameter is refused. The estimator keeps its earlier model.
            KeyboardInterrupt: On Ctrl-C. The estimator has the rounds that had finished, or its
                earlier model if none had.
        """
        sets = given_sets(
            *(X, y, eval_set),
            qid=(qid, eval_qid),
            group=(group, eval_group),
            query_weights=(sample_weight, sample_weight_eval_set),
            weights=(row_weight, None),
            base_margin=(base_margin, base_margin_eval_set),
            positions=(position, None),
            propensities=(propensity, eval_propensity),
        )
        features = _ids_kept_as_features(sets[0])
        sets = [_with_own_ids(rows, features) for rows in sets]
        return self._fit(sets, xgb_model, feature_weights, verbose, progress)

    @speaks_of_arguments
    @keeps_ctrl_c
    def score(
        self,
        X: Any,
        y: Any,
        *,
        qid: Any = None,
        group: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        propensity: Any = None,
    ) -> float:
        """How well the model ranks the rows, by the last `eval_metric` or the objective's own.

        Args:
            X: The rows. A frame's columns are matched by name, and an array's are taken in order.
            y: (rows,): each row's relevance.
            qid, group, sample_weight, base_margin, propensity: As in `fit`. Under scikit-learn's
                metadata routing, a search or a pipeline passes on all but `group`.

        Returns:
            The metric's mean over the queries. A loss is negated, so that higher is better.

        Raises:
            UserError: If no queries are given, and the model `needs_queries` or there are more
                rows than any fitted query had.
        """
        model, backend = self._model, self._backend()
        X, qid = with_queries(model, X, qid, group)
        facts = {"qid": qid, "group": group, "query_weights": sample_weight}
        facts |= {"base_margin": base_margin, "propensities": propensity}
        rows = _with_own_ids(Rows(as_frame(X), y, facts), model.schema.names)
        data = self._dataset(rows, backend, model.schema, source="X")
        if not _has_queries(rows):
            if data.targets.rows > vars(self).get("_longest_query", np.inf):
                raise UserError(
                    f"score got no queries, and {data.targets.rows:,} rows are more than any query "
                    f"of the fit had. {_GIVE_QUERIES}"
                )
            warn(f"score got no queries, so it ranks all the rows as one list. {_GIVE_QUERIES}")
        scores = predict(model, data, backend)
        if functions := metric_functions(self.eval_metric):
            measure = FunctionMetric(functions[-1], data.targets, model.task, True, backend)
            return measure(scores) * (1 if measure.higher_is_better(scores, True) else -1)
        keys = ("eval_metric", "ties", "relevance_threshold", "err_max_grade")
        given = {key: getattr(self, key) for key in keys}
        params = settings_from(given, ()).evaluation
        means = evaluate(scores, data.targets, model.task, params, backend).means
        name, mean = next(iter(means.items()))
        # Searches take the greatest score.
        return mean if parse_metric(name).metric.higher_is_better else -mean

    def _check_queries(self, sets: Sequence[Rows], earlier: Model | None) -> None:
        remedy = (
            "Give qid or group, or X as a data frame with a qid column. If one list is meant, "
            "give group=[len(X)]."
        )
        if _has_queries(sets[0]):
            if not all(map(_has_queries, sets)):
                raise UserError("eval_set needs its queries too. Give eval_qid or eval_group.")
        elif self.relative or (earlier is not None and earlier.relative):
            whose = "" if self.relative else "xgb_model's "
            raise UserError(f"fit got no queries, which {whose}relative features need. {remedy}")
        else:
            warn(f"fit got no queries, so it ranks all the rows as one list. {remedy}")

    def _take_rows(self, data: Dataset) -> None:
        super()._take_rows(data)
        if data.targets.queries is not None and len(data.targets.queries) > 1:
            self._longest_query = int(np.diff(data.targets.queries.starts).max())

    def _features(self, X: Any, is_training: bool = False) -> Any:
        """A frame that is matched by name may have any other columns."""
        if not (is_training or hasattr(self, "feature_names_in_")):
            X = as_frame(X)
            X = without(X, query_columns(X))
        return super()._features(X, is_training)


def _has_queries(rows: Rows) -> bool:
    return rows.facts["qid"] is not None or rows.facts["group"] is not None


def _ids_kept_as_features(rows: Rows) -> list[str]:
    """Once the queries are known, a column named `group`, say, may well be a feature."""
    names = query_columns(rows.X)
    return [name for name in names if name != "qid"] if _has_queries(rows) or "qid" in names else []


def _with_own_ids(rows: Rows, features: Collection[str]) -> Rows:
    """Takes a frame's query column out of its features."""
    names = [name for name in query_columns(rows.X) if name not in features]
    if names and not _has_queries(rows):
        rows = replace(rows, facts={**rows.facts, "qid": query_ids_of(rows.X, names)})
    return replace(rows, X=without(rows.X, names))

"""The estimator for learning to rank."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pipelines.errors import UserError
from stages.estimators.base import Estimator, Rows, given_sets
from stages.estimators.parameters import settings_from
from stages.evaluation import evaluate, parse_metric
from stages.ingest.array_features import is_frame
from stages.predict import predict


@dataclass(kw_only=True, repr=False, eq=False)
class Ranker(Estimator):
    """LambdaMART. A data frame may hold its query ids, in a column named `qid`."""

    objective: str = "rank:ndcg"
    ndcg_exp_gain: bool | None = None
    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None
    lambdarank_unbiased: bool | None = None
    lambdarank_bias_norm: float | None = None
    ties: str | None = None
    relevance_threshold: float | None = None
    err_max_grade: float | None = None
    _objectives = ("rank:",)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        qid: Any = None,
        group: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        position: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_qid: Sequence[Any] | None = None,
        eval_group: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: int = False,
    ) -> Self:
        """`qid` has an id for each row, in any order, and `group` each query's size in turn. With
        neither, the rows form one query. Weights are the queries', one a query or one a row.
        Early stopping watches the last of `eval_set`.
        """
        sets = given_sets(
            *(X, y, eval_set),
            qid=(qid, eval_qid),
            group=(group, eval_group),
            query_weights=(sample_weight, sample_weight_eval_set),
            base_margin=(base_margin, base_margin_eval_set),
            positions=(position, None),
        )
        sets = list(map(_with_own_ids, sets))
        if _has_queries(sets[0]) and not all(map(_has_queries, sets)):
            raise UserError("eval_set needs its queries too. Give eval_qid or eval_group.")
        return self._fit(sets, verbose)

    def predict(
        self, X: Any, *, output_margin: bool = False, base_margin: Any = None
    ) -> np.ndarray:
        """A score for each row, in input order. Higher ranks first."""
        return self._predict(X, output_margin, base_margin)

    def score(self, X: Any, y: Any, *, qid: Any = None, group: Any = None) -> float:
        """The mean over queries of the last `eval_metric`, or of the objective's own metric."""
        model, backend = self._model, self._backend()
        rows = _with_own_ids(Rows(X, y, {"qid": qid, "group": group}))
        if not _has_queries(rows):
            warnings.warn(
                "score got no queries, so it ranks all the rows as one list. Give qid or group; "
                "in a search, give X as a data frame with a qid column.",
                stacklevel=2,
            )
        data = self._dataset(rows, backend, model.schema, source="X")
        keys = ("eval_metric", "ties", "relevance_threshold", "err_max_grade")
        given = {key: getattr(self, key) for key in keys}
        params, scores = settings_from(given, ()).evaluation, predict(model, data, backend)
        means = evaluate(scores, data.targets, model.task, params, backend).means
        name, mean = next(iter(means.items()))
        # Searches take the greatest score.
        return mean if parse_metric(name).metric.higher_is_better else -mean

    def _features(self, X: Any, is_training: bool = False) -> Any:
        is_feature = "qid" in getattr(self, "feature_names_in_", ())
        return super()._features(X if is_feature else _without_ids(X), is_training)


def _has_queries(rows: Rows) -> bool:
    return rows.facts["qid"] is not None or rows.facts["group"] is not None


def _with_own_ids(rows: Rows) -> Rows:
    """Takes a frame's `qid` column out of its features."""
    if not _has_own_ids(rows.X):
        return rows
    facts = rows.facts if _has_queries(rows) else {**rows.facts, "qid": rows.X["qid"]}
    return replace(rows, X=_without_ids(rows.X), facts=facts)


def _without_ids(X: Any) -> Any:
    return X[[name for name in X.columns if name != "qid"]] if _has_own_ids(X) else X


def _has_own_ids(X: Any) -> bool:
    return is_frame(X) and "qid" in X.columns

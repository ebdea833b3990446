"""Logs on which a model is trained, or that are read from files."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rankline
from experiments.benchmarks.verdict.world import RESULTS, SETTINGS, appeal, drawn, rankers, ranks
from stages.analysis.comparison import Comparison, load_comparison
from stages.core.backend import open_backend
from stages.ingest import DataParams, read_test, read_train

Random = np.random.Generator
_FEATURES = ["qid", "signal", "a", "b"]
_QUERIES = 400


def _log(rng: Random, case: str, first: int = 0) -> pl.DataFrame:
    """No model can do better than rank by `signal`. Production does that, or else is better or
    worse informed.
    """
    worth, signal, a, b, noise = rng.normal(size=(5, _QUERIES * RESULTS))
    signal = worth + 0.8 * signal
    live = {"equal": signal, "worse": worth, "better": signal + 2 * noise}[case]
    columns = {"signal": signal, "a": a, "b": b, "live": live, "label": drawn(rng, appeal(worth))}
    return pl.DataFrame({"qid": first + np.arange(len(worth)) // RESULTS, **columns})


def _fitted(log: pl.DataFrame, features: list[str] = _FEATURES, **more: Any) -> Any:
    fit = {key: more.pop(key) for key in ("xgb_model", "eval_set") if key in more}
    settings: dict[str, Any] = {"n_estimators": 20, "max_depth": 4, "device": "cpu", **more}
    ranker = rankline.Ranker(**settings, n_jobs=1)
    return ranker.fit(log[features], log["label"], verbose=False, **fit)


def _judged(model: Any, log: pl.DataFrame) -> Comparison:
    return rankline.compare(model, "column:live", log, log["label"], **SETTINGS)


def filtered(rng: Random, case: str) -> Comparison:
    """Judged on a part of its training rows; a better model, on fresh ones."""
    log = _log(rng, case)
    compared = _log(rng, case, _QUERIES) if case == "better" else log
    return _judged(_fitted(log, max_depth=7), compared.filter(pl.col("a") < 1.3))


def continued(rng: Random, case: str) -> Comparison:
    """Judged on the rows of the model that it continues; a better model, on fresh ones."""
    old, new, fresh = (_log(rng, case, week * _QUERIES) for week in range(3))
    model = _fitted(new, xgb_model=_fitted(old, max_depth=7), n_estimators=2)
    return _judged(model, fresh if case == "better" else old)


def stopped_early(rng: Random, case: str) -> Comparison:
    """Judged on the rows that chose its number of rounds; a better model, on fresh ones."""
    train, valid, fresh = (_log(rng, case, part * _QUERIES) for part in range(3))
    model = _fitted(train, eval_set=[(valid[_FEATURES], valid["label"])], early_stopping_rounds=5)
    return _judged(model, fresh if case == "better" else valid)


def moving_log(rng: Random, case: str) -> Comparison:
    """Last week's model is judged on this week's `data.test_fraction`, of a log that moved on."""
    log = pl.concat(_log(rng, case, part * _QUERIES) for part in range(2))
    backend, weeks = open_backend("cpu", 1), []
    with tempfile.TemporaryDirectory() as folder:
        for week, rows in enumerate([log[: -50 * RESULTS], log[50 * RESULTS :]]):
            rows.write_parquet(path := f"{folder}/{week}.parquet")
            weeks.append(DataParams(train=path, test_fraction=0.5))
        train = read_train(weeks[0], backend)
        test = read_test(train.schema, weeks[1], backend)
    earlier, later = (
        log.filter(pl.col("qid").is_in(data.targets.queries.ids.tolist()))  # type: ignore[union-attr]
        for data in (train, test)
    )
    return _judged(_fitted(earlier), later)


def outcome_feature(rng: Random, case: str) -> Comparison:
    """Half of the clicks end in a payment, which is a feature; but not of a better model."""
    train, test = (
        log.with_columns(paid=np.where(drawn(rng, log["label"].to_numpy() / 2), 20.0, np.nan))
        for log in (_log(rng, case), _log(rng, case, _QUERIES))
    )
    return _judged(_fitted(train, _FEATURES + ["paid"] * (case != "better")), test)


def _own_results(rng: Random, case: str, has_judgments: bool) -> Comparison:
    """Each ranker retrieves its best six of ten documents, and the data has the challenger's."""
    worth, ours, theirs = rankers(rng, case, 500)
    columns = {"label": drawn(rng, appeal(worth)), "ours": ours, "score": theirs}
    columns |= {"our_rank": ranks(ours), "rank": ranks(theirs)}
    rows = pl.DataFrame({name: each.ravel() for name, each in columns.items()})
    rows = rows.with_row_index("docno").with_columns(qid=pl.col("docno") // RESULTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ids = "qid", "docno"
        rows.filter(pl.col("our_rank") < 6)[*ids, "label", "ours"].write_csv(folder / "data.csv")
        rows.filter(pl.col("rank") < 6)[*ids, "rank", "score"].write_csv(folder / "live.csv")
        rows[*ids, "label"].write_csv(folder / "qrels.csv")
        settings = {
            **{"pipeline": "compare", "model": "column:ours", "baseline": folder / "live.csv"},
            **{"data.test": folder / "data.csv", "compare.require": "better", "home": folder},
            **{"device": "cpu", "threads": 1, "tracking.enabled": False, "cache.enabled": False},
            "data.qrels": folder / "qrels.csv" if has_judgments else None,
        }
        return load_comparison(rankline.run(None, settings).folder / "comparison.json")


def with_judgments(rng: Random, case: str) -> Comparison:
    return _own_results(rng, case, True)


def without_judgments(rng: Random, case: str) -> Comparison:
    return _own_results(rng, case, False)

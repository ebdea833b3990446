import numpy as np
import polars as pl
import pytest

from experiments.benchmarks.ranking import sets
from experiments.benchmarks.ranking.__main__ import main
from experiments.benchmarks.ranking.ours import PRESETS
from experiments.benchmarks.ranking.peers import PEERS
from experiments.benchmarks.ranking.report import report
from experiments.benchmarks.ranking.results import Kept, difference

QUERIES, SIZE = 60, 8


@pytest.fixture
def folder(tmp_path):
    """The racing table is timed, and the later a race the lower its id. Both have ideal orders."""
    query, place = np.divmod(np.arange(QUERIES * SIZE), SIZE)
    labels = (SIZE - 1 - place) // 3
    rows = pl.DataFrame({"query_id": query, "label": labels, "position": place}).with_columns(
        split=np.array(["train", "train", "train", "valid", "test"])[query % 5],
        doc_id=pl.int_range(pl.len()).cast(pl.String),
        number=query,
        signal=labels + np.random.default_rng(0).random(len(query)) / 2,
        kind=pl.Series(["a", "b", None]).gather(query % 3),
    )
    (tmp_path / "tables").mkdir()
    rows.write_parquet(tmp_path / "tables/home_depot.parquet")
    rows.with_columns(time=-query).write_parquet(tmp_path / "tables/hk_racing.parquet")
    return tmp_path


def own_fold(folder, seed=0):
    return next(sets.own_splits(sets.read_set("hk_racing", folder), seed))


def run(folder, *words):
    main([str(folder), "--keep", str(folder / "kept"), "--sets", "hk_racing", *words])


def numbers(table):
    return set(table.rows["number"])


def test_trainers_see_only_features_in_an_order_that_tells_nothing(folder):
    fold = own_fold(folder)
    assert fold.train.features.columns == ["number", "signal", "kind"]
    assert fold.train.categorical == [2]
    assert numbers(fold.test) == set(range(4, QUERIES, 5))
    assert (fold.test.query_sizes == SIZE).all()
    assert fold.test.ndcg(0 * fold.test.labels).mean() < 0.9
    assert not own_fold(folder, seed=1).test.rows.equals(fold.test.rows)


@pytest.mark.parametrize("name", ["home_depot", "hk_racing"])
def test_cross_validation_scores_each_query_once_and_uses_no_test_split(folder, name):
    others, scored = [number for number in range(QUERIES) if number % 5 != 4], []
    for fold in sets.cross_validation(sets.read_set(name, folder), 0):
        assert (
            sorted(n for part in (fold.train, fold.valid, fold.test) for n in numbers(part))
            == others
        )
        scored += sorted(numbers(fold.test), reverse=True)
    assert sorted(scored) == others
    assert (scored == others[::-1]) == (name == "hk_racing")


def test_kept_results_are_computed_once_and_pair_up_across_deals(folder):
    rows, kept, calls = sets.read_set("home_depot", folder), Kept(folder / "kept"), []

    def perfect_on_even_queries(fold):
        calls.append(fold)
        return fold.test.labels * (-1) ** fold.test.rows["number"].to_numpy()

    folds = [fold for seed in range(3) for fold in sets.cross_validation(rows, seed)][:-1]
    for fold in 2 * folds:
        kept.compute(perfect_on_even_queries, fold)
    assert len(calls) == len(folds)
    first, second = kept.read(3, sets.FOLDS)
    assert (first == second).all()
    assert ((first == 1) == [number % 2 == 0 for number in range(QUERIES) if number % 5 != 4]).all()


def test_a_difference_is_the_mean_over_sets_with_their_joint_interval():
    ours = [np.array([[0.0, 0.1], [0.0, 0.3]]), np.array([[0.3, 0.3, 0.3]])]
    assert str(difference(ours, [0 * each[:1] for each in ours])) == "+0.2000 ± 0.0980"


def test_the_report_takes_each_sets_best_peer_and_names_the_losses():
    def results(news, movies):
        return {"ebnerd": np.array([news]), "movie_search": np.array([movies])} | {
            "movie_search_ids": np.zeros((1, 2))
        }

    ours = {"ours": results([0.5, 0.5], [0.5, 0.5])}
    peers = {"one": results([0.6, 0.6], [0.1, 0.1]), "two": results([0.1, 0.1], [0.2, 1.0])}
    text = report(list(ours["ours"]), ours, peers)
    assert "| Mean | 0.5000 | 0.3500 | 0.3500 | 0.6000 |" in text
    assert "beyond the noise: ebnerd to one. Within it: movie_search to two." in text


@pytest.mark.parametrize("name", PRESETS)
def test_a_changed_preset_ranks_the_test_rows_under_its_own_name(folder, name):
    run(folder, "--seeds", "1", "--change", "rounds=20", "--trainers", name)
    assert Kept(folder / f"kept/test/{name} rounds=20/hk_racing").read(1, 1).mean() > 0.95


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_peer_ranks_the_test_rows(folder, name):
    pytest.importorskip(name)
    fold = own_fold(folder)
    assert fold.test.ndcg(PEERS[name](fold)).mean() > 0.95


def test_the_command_shows_what_was_computed_elsewhere(folder, capsys):
    for name in ("ltr_best", "lightgbm"):
        kept = Kept(folder / "kept/test" / name / "hk_racing")
        kept.compute(lambda fold: fold.test.labels, own_fold(folder))
    run(folder, "--trainers")
    assert "| hk_racing | 1.0000 | 1.0000 |" in capsys.readouterr().out

"""The stages: which data they pick, the seeded split, and the embedded and public sets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import DataParams, read_test, read_train, read_valid
from stages.objective import LabelRules, ObjectiveParams, label_rules

LINES = [f"{row % 3} qid:{row % 20} 1:{row} 2:{row % 20}\n" for row in range(60)]


def read_all(backend, rules=None, **settings):
    params = DataParams(**settings)
    train = read_train(params, backend, rules)
    return train, *(read(train.schema, params, backend, rules) for read in (read_valid, read_test))


def test_the_embedded_splits_share_no_image(backend):
    parts = read_all(backend)
    images = [
        {*part.targets.queries.ids.tolist(), *map(int, part.targets.doc_ids)} for part in parts
    ]
    assert sum(map(len, images)) == len(set().union(*images)) == 1797
    assert all(set(np.diff(part.targets.queries.starts)) == {40} for part in parts)
    assert (
        digest([(part.features, part.targets.labels) for part in parts], backend)[:16]
        == "9a730a9651381ffb"
    )

    labels = backend.to_host(parts[2].targets.labels).reshape(-1, 40)
    nearest = backend.to_host(parts[2].features)[:, 0].reshape(-1, 40).argsort(kind="stable")
    discounts = 1 / np.log2(np.arange(2, 12))
    found = np.take_along_axis(labels, nearest, 1)[:, :10] @ discounts
    ideal = np.sort(labels)[:, :-11:-1] @ discounts
    ndcg = np.divide(found, ideal, out=np.ones_like(found), where=ideal > 0)
    assert ndcg.mean() == pytest.approx(0.77, abs=0.01)


def test_the_embedded_set_supplies_nothing_beside_a_file(write, backend):
    train, valid, test = read_all(backend, train=write("a.txt", "".join(LINES)))
    assert (train.targets.rows, valid, test) == (60, None, None)
    assert backend.is_array(train.features)
    assert backend.is_array(train.targets.labels)


def test_a_fold_is_found_by_its_folder(write, tmp_path, cpu):
    with pytest.raises(UserError, match=r"data.dir: there is no train.txt"):
        read_all(cpu, dir=str(tmp_path))
    for count, name in enumerate(["train", "vali", "test"], 1):
        write(f"{name}.txt", "".join(LINES[:count]))
    assert [part.targets.rows for part in read_all(cpu, dir=str(tmp_path))] == [1, 2, 3]


@pytest.mark.parametrize(("way", "sizes"), [("id", [17, 1, 2]), ("shuffle", [13, 2, 5])])
def test_one_file_is_split_by_query_and_seed_whatever_its_order(write, cpu, way, sizes):
    def ids(lines, seed):
        shares = {"valid_fraction": 0.1, "test_fraction": 0.25, "split_by": way}
        parts = read_all(cpu, train=write("a.txt", "".join(lines)), split_seed=seed, **shares)
        for part in parts:
            assert_array_equal(part.features[:, 1], np.repeat(part.targets.queries.ids, 3))
            assert_array_equal(part.features[:, 0] % 3, part.targets.labels)
        return [set(part.targets.queries.ids.tolist()) for part in parts]

    first = ids(LINES, 0)
    assert list(map(len, first)) == sizes
    assert set().union(*first) == set(range(20))
    assert ids(LINES[::-1], 0) == first != ids(LINES, 1)


def test_a_query_keeps_its_split_whatever_the_other_queries_are(write, cpu):
    def parts(queries, valid_fraction=0.1):
        lines = "".join(f"{query},1,0.5\n" for query in queries)
        path = write("a.csv", f"qid,label,x\n{lines}")
        found = read_all(cpu, train=path, valid_fraction=valid_fraction, test_fraction=0.3)
        return [set(map(str, part.targets.queries.ids.tolist())) for part in found]

    before, later = parts(range(2000)), parts([*range(500, 3000), "a text id"])
    kept = set(map(str, range(500, 2000)))
    assert [part & kept for part in before] == [part & kept for part in later]
    assert [len(part) / 2000 for part in before] == pytest.approx([0.6, 0.1, 0.3], abs=0.03)
    assert parts(range(2000), valid_fraction=0.2)[2] == before[2]
    with pytest.raises(UserError, match=r"none falls to .*data\.split_by=shuffle"):
        parts([1, 2])


def test_data_without_queries_is_split_by_row(write, cpu):
    path = write("a.txt", "".join(f"{row} 1:{row}\n" for row in range(10)))
    train, valid, test = read_all(cpu, train=path, test_fraction=0.3)
    assert (valid, test.targets.rows) == (None, 3)
    assert sorted([*train.features[:, 0], *test.features[:, 0]]) == list(range(10))
    with pytest.raises(UserError, match="too few queries to split"):
        read_all(cpu, train=path, test_fraction=0.3, single_query=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "absent.txt"}, "data.train: there is no file at absent.txt"),
        ({"format": "xml"}, "data.format must be one of"),
        ({"absent": "nan"}, "data.absent must be one of"),
        ({"separator": "::"}, "data.separator"),
        ({"encoding": "base64"}, "data.encoding"),
        ({"batch_rows": 0}, "data.batch_rows"),
        ({"test_fraction": 0.2}, "splits data.train, which is not set"),
        ({"train": "a", "valid_fraction": 0.5, "test_fraction": 0.5}, "less than 1"),
        ({"train": "a", "test": "b", "test_fraction": 0.5}, "not both"),
        ({"label": "grade"}, "data.label has no effect"),
    ],
)
def test_a_bad_setting_is_named(cpu, settings, message):
    with pytest.raises(UserError, match=message):
        read_all(cpu, **settings)


def test_the_rules_follow_the_objective():
    assert label_rules(ObjectiveParams()) == LabelRules("rank:ndcg", True)
    assert label_rules(ObjectiveParams(ndcg_exp_gain=False)) == LabelRules("rank:ndcg", False)


@pytest.mark.parametrize(
    ("path", "label", "objective", "shape", "queries", "categorical"),
    [
        ("mq2008/train.txt.gz", None, "rank:ndcg", (9630, 46), 471, 0),
        ("mslr_sample/train.txt.gz", None, "rank:ndcg", (5000, 136), 43, 0),
        ("lightgbm_rank/rank.train", None, "rank:ndcg", (3005, 300), 201, 0),
        ("trec_news/train.txt", None, "rank:ndcg", (782, 5), 45, 0),
        ("agaricus/agaricus.txt.train.gz", None, "binary:logistic", (6513, 126), 0, 0),
        ("adult/adult.txt.gz", -1, "binary:logistic", (32561, 14), 0, 8),
        ("higgs_sample/binary.train.gz", 0, "binary:logistic", (7000, 28), 0, 0),
        ("dermatology/dermatology.data.gz", -1, "multi:softprob", (366, 34), 0, 0),
        ("california_housing/housing.csv.gz", -2, "reg:squarederror", (20640, 9), 0, 1),
    ],
)
def test_public_sets_are_read_as_they_stand(
    public_data, cpu, path, label, objective, shape, queries, categorical
):
    params = DataParams(train=str(public_data / path), label=label)
    data = read_train(params, cpu, LabelRules(objective))
    assert data.features.shape == shape
    assert len(data.targets.queries or ()) == queries
    assert len(data.schema.categories) == categorical

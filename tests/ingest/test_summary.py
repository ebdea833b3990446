import json
from pathlib import Path

import numpy as np
import pytest

from stages.ingest import from_arrays, save_summary, summarise
from stages.objective import LabelRules

X = np.float32([[1, 5, np.nan, 7], [2, 5, np.nan, np.nan], [3, 5, np.nan, 7], [4, 5, np.nan, 7]])


@pytest.fixture
def summary(backend):
    train = from_arrays(X, [2, 0, 0.5, 0], qid=[1, 1, 1, 2], backend=backend)
    test = from_arrays(X, [1, 0, 1, 0], qid=["2", "2", "x", "x"], backend=backend)
    return summarise(train, None, test, backend=backend, rules=LabelRules())


def test_it_counts_rows_queries_labels_and_gaps(summary):
    train = summary.splits["train"]
    assert list(summary.splits) == ["train", "test"]
    assert (train.rows, train.queries, train.queries_without_relevant_rows) == (4, 2, 1)
    assert train.query_sizes == {"min": 1, "median": 2, "max": 3}
    assert train.label_counts == {"0": 2, "0.5": 1, "2": 1}
    assert (train.missing_share, train.missing_shares) == (5 / 16, {"f2": 1, "f3": 0.25})


def test_it_warns_of_constant_columns_shared_queries_and_too_few_rows(summary):
    constant, shared, few = summary.warnings
    assert summary.constant_features == ("f1", "f2")
    assert "'f1', 'f2'" in constant
    assert shared.startswith("1 of the 2 test queries are also in the train data")
    assert "tree.min_child_weight" in few
    assert all(warning in summary.text for warning in summary.warnings)


def test_the_file_keeps_every_entry_of_version_1(summary, tmp_path):
    save_summary(summary, tmp_path / "summary.json")
    written = json.loads((tmp_path / "summary.json").read_text())
    stored = json.loads((Path(__file__).parent / "stored" / "data_summary_v1.json").read_text())
    assert len(written.pop("warnings")) == len(stored.pop("warnings"))
    assert written.items() >= stored.items()


@pytest.mark.parametrize(("absent", "missing"), [("zero", 0), ("missing", 0.999)])
def test_sparse_data_is_summarised_too(backend, absent, missing):
    import scipy.sparse as sparse

    data = from_arrays(sparse.eye_array(1000, 20_000), absent=absent, backend=backend)
    summary = summarise(data, backend=backend)
    assert summary.constant_features[0] == "f1000"
    assert summary.splits["train"].missing_share == pytest.approx(missing, abs=1e-3)


@pytest.mark.parametrize("labels", ["abc", "012"])
@pytest.mark.parametrize("num_class", [3, 10])
def test_fewer_classes_than_num_class_are_pointed_out(train, cpu, labels, num_class):
    rules = LabelRules("multi:softprob", num_class=num_class)
    data = train("label,x\n" + "".join(f"{label},1\n" for label in labels), "t.csv", rules)
    text = summarise(data, backend=cpu, rules=rules).text
    assert ("Set objective.num_class=3" in text) == (num_class == 10)


@pytest.mark.parametrize(
    ("other", "warns"), [("Red", True), ("red.", True), ("\uff52ed", True), ("reed", False)]
)
def test_categories_that_look_alike_stay_apart_with_a_warning(train, cpu, other, warns):
    data = train(f"qid,label,colour\n1,0,red\n1,1,{other}\n1,0,blue\n", "train.csv")
    assert sorted(data.schema.categories[0]) == sorted(["blue", "red", other])
    assert ("'colour' has categories that look alike" in summarise(data, backend=cpu).text) == warns
    assert summarise(data, backend=cpu).text.count("Column 'colour'") == warns

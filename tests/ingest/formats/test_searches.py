"""One row a search: the label is a list, and so are the columns beside it."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import DataParams, from_table, read_test, read_train
from tests.ingest.conftest import RANKING

SEARCHES = pl.DataFrame(
    {
        "qid": [5, 6, 7, 8],
        "label": [[1, 0, 2], [], [0, 1], [1]],
        "doc": [["a", "b", "c"], [], ["b", "d"], ["a"]],
        "price": [[1.5, None, 3], [], None, [4]],
        "device": ["phone", "phone", "desk", "desk"],
        "vector": [[[1, 2], [3, 4], [5, 6]], [], [[7, 8], [9, 0]], [[1, 1]]],
    },
    strict=False,
)
ROWS = pl.DataFrame(
    {
        "qid": [5, 5, 5, 7, 7, 8],
        "label": [1, 0, 2, 0, 1, 1],
        "doc": list("abcbda"),
        "price": [1.5, None, 3.0, None, None, 4.0],
        "device": ["phone"] * 3 + ["desk"] * 3,
        "vector": [[1, 2], [3, 4], [5, 6], [7, 8], [9, 0], [1, 1]],
    }
)


@pytest.fixture(params=["parquet", "ndjson"])
def saved(request, tmp_path):
    def saved(frame=SEARCHES, name="log"):
        getattr(frame, f"write_{request.param}")(path := tmp_path / f"{name}.{request.param}")
        return str(path)

    return saved


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_lists_give_what_rows_do(cpu, saved, batch_rows):
    params = DataParams(train=saved(), batch_rows=batch_rows)
    data = read_train(params, cpu, RANKING)
    assert digest(data) == digest(from_table(ROWS, backend=cpu))
    batches = read_train(params, cpu, RANKING, room=0).features.read()
    assert_array_equal(np.vstack([batch for _, batch in batches]), data.features)
    unlabelled = DataParams(test=saved(SEARCHES.drop("label", "doc"), "new"))
    assert_array_equal(read_test(data.schema, unlabelled, cpu).features, data.features)


def test_a_filter_sees_the_rows(cpu, saved):
    data = read_train(DataParams(train=saved(), filter="doc <> 'b'"), cpu, RANKING)
    assert data.targets.doc_ids.tolist() == list("acda")


def test_searches_without_an_id_stay_apart(cpu, saved):
    files = tuple(saved(SEARCHES.drop("qid"), name) for name in "ab")
    data = read_train(DataParams(train=files), cpu, RANKING)
    assert_array_equal(data.targets.queries.starts, [0, 3, 5, 6, 9, 11, 12])
    assert data.schema.names == ("price", "device", "vector.0", "vector.1")


def test_results_may_be_objects(cpu, saved):
    log = ROWS.group_by("qid", maintain_order=True).agg(hits=pl.struct("label", "price"))
    data = read_train(DataParams(train=saved(log), label="hits.label"), cpu, RANKING)
    assert_array_equal(data.targets.labels, ROWS["label"])
    assert_array_equal(data.features[:, 0], ROWS["price"])


def test_a_list_of_another_length_is_refused_unless_it_is_left_out(cpu, saved):
    log = saved(SEARCHES.with_columns(history=pl.Series([[1, 2, 3], [], [4], [5]])))
    with pytest.raises(UserError, match=r"(row|line) 3: 'history' lists 1 values and 'label' 2"):
        read_train(DataParams(train=log), cpu, RANKING)
    for settings in {"ignore": ("history",)}, {"features": ("pri*",)}:
        data = read_train(DataParams(train=log, **settings), cpu, RANKING)
        assert_array_equal(data.features[:, 0], ROWS["price"])
        assert data.targets.doc_ids.tolist() == ROWS["doc"].to_list()

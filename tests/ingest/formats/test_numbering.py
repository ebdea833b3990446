import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.errors import UserError
from stages.ingest import DataParams, open_reader, read_train, read_valid, summarise
from stages.objective import LabelRules


def npz(path, ids=None):
    queries = {"group": [2, 1]} if ids is None else {"qid": ids}
    np.savez(path.with_suffix(".npz"), X=np.eye(3), y=[1, 0, 2], **queries)


def libsvm(path, ids=None):
    words = [""] * 3 if ids is None else [f"qid:{query} " for query in ids]
    path.write_text("".join(f"{row} {word}1:{row}\n" for row, word in enumerate(words)))
    if ids is None:
        path.with_name(f"{path.name}.query").write_text("2\n1\n")


def csv(path, ids=None):
    cells = [""] * 4 if ids is None else [f",{query}" for query in ("qid", *ids)]
    path.with_suffix(".csv").write_text("label,a{}\n1,1{}\n0,2{}\n2,3{}\n".format(*cells))
    if ids is None:
        path.with_suffix(".csv.query").write_text("2\n1\n")


@pytest.fixture(params=[npz, libsvm, csv])
def save(request):
    return request.param


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_queries_sized_in_different_files_stay_apart(save, tmp_path, cpu, batch_rows):
    for part in "abc":
        save(tmp_path / part)
    params = DataParams(train=str(tmp_path), batch_rows=batch_rows)
    data = read_train(params, cpu, LabelRules())
    assert_array_equal(data.targets.queries.starts, [0, 2, 3, 5, 6, 8, 9])
    assert data.targets.input_rows is None
    scored = open_reader(str(tmp_path), params, data.schema)
    ids = np.concatenate([batch.facts.query_ids for batch in scored])
    assert_array_equal(ids, [0, 0, 1, 2, 2, 3, 4, 4, 5])


def test_a_query_id_may_span_files(save, tmp_path, cpu):
    for part in "ab":
        save(tmp_path / part, [0, 0, 1])
    queries = read_train(DataParams(train=str(tmp_path)), cpu, LabelRules()).targets.queries
    assert_array_equal(queries.starts, [0, 4, 6])


@pytest.mark.parametrize(("ids", "warned"), [(None, False), ([0, 0, 1], True)])
def test_only_given_ids_show_that_splits_overlap(save, tmp_path, cpu, ids, warned):
    for part in "ab":
        (tmp_path / part).mkdir()
        save(tmp_path / part / "rows", ids)
    params, rules = DataParams(train=str(tmp_path / "a"), valid=str(tmp_path / "b")), LabelRules()
    train = read_train(params, cpu, rules)
    valid = read_valid(train.schema, params, cpu, rules)
    warnings = summarise(train, valid, None, rules=rules, backend=cpu).warnings
    assert any("are also in the train data" in warning for warning in warnings) == warned


@pytest.mark.parametrize(("sized", "named"), ["ab", "ba"])
def test_sizes_and_ids_do_not_mix(tmp_path, cpu, sized, named):
    libsvm(tmp_path / sized)
    libsvm(tmp_path / named, [0, 0, 1])
    with pytest.raises(UserError, match=f"{sized} has query sizes and .*{named} has query ids"):
        read_train(DataParams(train=str(tmp_path)), cpu, LabelRules())

import bz2
import gzip
import importlib
import lzma
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import SparseRows
from stages.ingest import DataParams, memory, open_reader, read_train
from stages.ingest.formats import text as text_files
from stages.ingest.matrix.host import to_dense
from stages.objective import LabelRules

CLEAN = "2 qid:7 1:0.5 2:-3 3:1e2\n0 qid:7 1:0.25 2:0 3:4\n1 qid:3 1:1 2:2 3:3\n"
VALUES = [[0.5, -3, 100], [0.25, 0, 4], [1, 2, 3]]
BINARY = LabelRules("binary:logistic")


def zstd(data):
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return importlib.import_module(name).compress(data)


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


@pytest.mark.parametrize("batch_rows", [1, 1000])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "# made by hand\n\n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.replace(" ", " \t "),
        CLEAN.replace("\n", "# é 9:9\n"),
        CLEAN.replace("qid", "QID"),
        CLEAN.replace(" 2:0", ""),
        CLEAN.replace("1:1 2:2 3:3", "3:3 1:+1. 2:.2E1"),
        CLEAN.replace(" 1:", " 0:").replace(" 2:", " 1:").replace(" 3:", " 2:"),
    ],
)
def test_spellings_give_the_same_data(train, text, batch_rows):
    data = train(text, batch_rows=batch_rows)
    assert_array_equal(data.features, VALUES)
    assert_array_equal(data.targets.labels, [2, 0, 1])
    assert_array_equal(data.targets.queries.starts, [0, 2, 3])
    assert_array_equal(data.targets.queries.ids, [7, 3])


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_files_are_read_unless_cut_off(train, suffix):
    packed = PACKERS[suffix](CLEAN.encode())
    assert_array_equal(train(packed, f"a.txt.{suffix}").features, VALUES)
    with pytest.raises(UserError, match=rf"b.txt.{suffix} is cut off or damaged after"):
        train(packed[:-6], f"b.txt.{suffix}")


def test_other_encodings_are_asked_for(train):
    with pytest.raises(UserError, match=r"line 4: .*data.encoding"):
        train(CLEAN.encode() + "# é\n".encode("cp1252"))
    assert_array_equal(train(CLEAN.encode("utf-16"), encoding="utf-16").features, VALUES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 qid:3 1:inf", "feature 1 is 'inf'"),
        ("1 qid:3 2:1e39", "feature 2 is '1e39'"),
        ("1 qid:3 1:0,5", "feature 1 is '0,5'"),
        ("1 qid:3 1:1_0", "feature 1 is '1_0'"),
        ("1 qid:3 1:", "feature 1 has no value"),
        ("1 qid:3 1:1 2", "'2' is not index:value"),
        ("1 qid:3 -1:1", "'-1:1' is not index:value"),
        ("1 qid:3 1:1 1:2", "index 1 appears twice"),
        ("1 qid:3 2000000000:1", "the index .* limit of 2,000,000"),
        ("1 1:1 2:2 3:3", "the query id is missing"),
        ("qid:3 1:1", "the label is missing"),
        ("nan qid:3 1:1", "the label is missing"),
        ("good qid:3 1:1", "the label is 'good'"),
        ("-1 qid:3 1:1", "the label is -1"),
        ("50 qid:3 1:1", "the label is 50.*objective.ndcg_exp_gain"),
    ],
)
@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_a_bad_line_is_named(train, line, message, batch_rows):
    with pytest.raises(UserError, match=f"train.txt, line 5: {message}"):
        train(f"{CLEAN}\n{line}\n{CLEAN}", batch_rows=batch_rows)


def test_fractional_labels_and_large_linear_ones_are_accepted(train):
    data = train("0.5 qid:1 1:1\n50 qid:1 1:2\n", rules=LabelRules(ndcg_exp_gain=False))
    assert_array_equal(data.targets.labels, [0.5, 50])


@pytest.mark.parametrize("text", ["", "\n \n", "# 1:1\n"])
def test_an_empty_file_is_named(train, text):
    with pytest.raises(UserError, match=r"train.svm is empty"):
        train(text, "train.svm")


def test_a_file_cut_between_features_is_refused(train):
    with pytest.raises(UserError, match="line 3: the file looks cut off"):
        train(CLEAN.removesuffix(" 3:3\n"))


def test_the_index_base_is_stored_and_never_guessed_again(train, later):
    from_zero, from_one = train("1 qid:1 0:5 2:6\n"), train(CLEAN)
    assert (from_zero.schema.index_base, from_one.schema.index_base) == (0, 1)
    assert from_one.schema.names == ("f1", "f2", "f3")
    assert_array_equal(later(from_zero, "1 qid:1 1:9\n").features, [[0, 9, 0]])
    assert_array_equal(later(from_one, "1 qid:1 1:9\n").features, [[9, 0, 0]])
    with pytest.raises(UserError, match=r"line 1: there is an index 0.*data.index_base=0"):
        later(from_one, "1 qid:1 0:9\n")
    with pytest.raises(UserError, match="line 2: index 4 is not in the training data"):
        later(from_one, "1 qid:1 1:9\n1 qid:1 4:9\n")
    assert train(CLEAN, index_base=0).features.shape == (3, 4)


def test_absent_entries_can_mean_missing(train, later):
    data = train("1 qid:1 1:0 3:nan\n0 qid:1 2:1 3:?\n", absent="missing")
    assert_array_equal(data.features, [[0, np.nan, np.nan], [np.nan, 1, np.nan]])
    assert_array_equal(later(data, "qid:1 1:2\n").features, [[2, np.nan, np.nan]])


@pytest.mark.parametrize(("a", "b"), [("1", "2"), ("9", "4"), ("pie", "é"), ("007", "7")])
def test_query_ids_are_opaque_and_grouped_stably(train, a, b):
    text = "".join(f"{i} qid:{q} 1:{i} #docid = d{i} inc = 1\n" for i, q in enumerate([a, b, a, b]))
    data = train(text)
    assert_array_equal(data.features[:, 0], [0, 2, 1, 3])
    assert_array_equal(data.targets.labels, [0, 2, 1, 3])
    assert_array_equal(data.targets.input_rows, [0, 2, 1, 3])
    assert list(map(str, data.targets.queries.ids)) == [a, b]
    assert data.targets.doc_ids.tolist() == ["d0", "d1", "d2", "d3"]


def test_ranking_needs_queries_unless_one_is_asked_for(train):
    text = "1 1:1\n0 1:2\n"
    with pytest.raises(UserError, match=r"no query ids.*data.query"):
        train(text)
    assert_array_equal(train(text, single_query=True).targets.queries.starts, [0, 2])
    assert train(text, rules=BINARY).targets.queries is None


def test_a_file_to_score_needs_no_labels(train, later):
    data = later(train(CLEAN), "1:1 # first\n2:1 # second words\n")
    assert data.targets.labels is None
    assert data.targets.doc_ids.tolist() == ["first", "second"]


def test_minus_one_and_plus_one_are_two_classes(train, later):
    data = train("-1 1:1\n+1 1:2\n", rules=BINARY)
    assert data.schema.classes == ("-1", "1")
    assert_array_equal(later(data, "1 1:1\n-1 1:1\n", rules=BINARY).targets.labels, [1, 0])


@pytest.mark.parametrize("text", ["1:0.5 1:7 2:8\n0:2 2:9\n", "1.0:0.5 1:7 2:8\n0:2 2:9\n"])
def test_a_label_may_carry_a_weight(train, later, text):
    data = train(text, single_query=True)
    assert_array_equal(data.targets.labels, [1, 0])
    assert_array_equal(data.targets.weights, [0.5, 2])
    assert_array_equal(data.features, [[7, 8], [0, 9]])
    assert_array_equal(later(data, text).features, data.features)


def test_a_weight_that_could_be_a_feature_is_asked_about(train):
    with pytest.raises(UserError, match=r"line 1: the label is missing.*data.weight=label"):
        train(text := "1:0.5 3:7\n0:2 2:9\n", single_query=True)
    assert_array_equal(train(text, single_query=True, weight="label").targets.weights, [0.5, 2])


def test_side_files_give_queries_and_weights(train, write):
    write("train.txt.query", "2\r\n1\r\n")
    write("train.txt.weight", "1\n2\n0.5\n")
    text = "1 1:1\n0 1:2\n1 1:3\n"
    data = train(text, batch_rows=1)
    assert_array_equal(data.targets.queries.starts, [0, 2, 3])
    assert_array_equal(data.targets.weights, [1, 2, 0.5])
    assert data.targets.queries.ids is None
    with pytest.raises(UserError, match=r"train.txt.query covers 3 rows, but .* has 6"):
        train(text * 2)
    write("train.txt.weight", "1\n-2\n0.5\n")
    with pytest.raises(UserError, match=r"train.txt.weight, line 2: the weight is -2"):
        train(text)


def test_a_value_that_float32_changes_is_reported(train):
    (warning,) = train("1 qid:1 1:0.1 2:16777216\n1 qid:1 1:3 2:16777217\n").warnings
    assert warning.startswith("Column 'f2' loses information")
    assert "line 2" in warning


def test_wide_data_stays_sparse_whatever_the_batch_size(train):
    text = "".join(f"1 qid:{row % 2} {row + 1}:{row + 1} 50000:0\n" for row in range(400))
    data = train(text)
    assert isinstance(data.features, SparseRows)
    assert data.features.shape == (400, 50_000)
    assert_array_equal(data.features.features, data.targets.input_rows)
    assert_array_equal(data.features.values, data.targets.input_rows + 1)
    assert digest(train(text, batch_rows=7)) == digest(data)


def test_a_reader_gives_bounded_batches_again_and_again(write):
    reader = open_reader(write("a.txt", "1 qid:1 1:7\n" * 5 + CLEAN), DataParams(batch_rows=2))
    for _ in range(2):
        batches = [batch.features for batch in reader]
        assert max(batch.shape[0] for batch in batches) == 2
        dense = [to_dense(b) if isinstance(b, SparseRows) else b for b in batches]
        assert_array_equal(np.concatenate(dense), [[7, 0, 0]] * 5 + VALUES)


def test_limits_are_refused_by_name(train, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 20)
    with pytest.raises(UserError, match="3 rows need"):
        train(CLEAN)
    monkeypatch.setattr(text_files, "MAX_LINE_BYTES", 100)
    with pytest.raises(UserError, match="line 1: the line is longer than the limit"):
        train("1 qid:1 " + "1:1 " * 100)


def test_a_file_that_changes_while_it_is_read_is_refused(write):
    batches = open_reader(write("a.txt", CLEAN * 50), DataParams(batch_rows=1)).scan()
    next(batches)
    write("a.txt", CLEAN * 51)
    with pytest.raises(UserError, match="changed while it was read"):
        list(batches)


def test_values_are_correctly_rounded(train):
    rng = np.random.default_rng(0)
    singles = rng.integers(0, 0x7F000000, 4000, np.uint32).view(np.float32)
    halfway = (singles.astype(float) + np.nextafter(singles, np.float32(np.inf))) / 2
    words = ["0." + "0" * 400 + "1e400", "1" + "0" * 30, "-0", "0e999999", "1e-999", "9" * 19]
    for values in singles.astype(float), halfway, -np.nextafter(halfway, 0):
        for form in "{!r}", "{:.6f}", "{:.8e}", "{:.15g}", "{:.30e}":
            words += map(form.format, values.tolist())
    read = train("".join(f"0 qid:1 1:{word}\n" for word in words)).features[:, 0]
    expected = np.array([float(word) for word in words]).astype(np.float32)
    assert_array_equal(read.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("seed", range(6))
def test_generated_files_agree_with_scikit_learn(tmp_path, cpu, seed):
    import sklearn.datasets as datasets

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 30)) * 10.0 ** rng.integers(-12, 12, 30)
    X[1:][rng.random((199, 30)) < seed / 6] = 0
    path = str(tmp_path / "a.txt")
    y, qid = rng.integers(0, 5, 200), np.sort(rng.integers(0, 20, 200))
    datasets.dump_svmlight_file(X, y, path, query_id=qid, zero_based=seed % 2 == 1, comment="made")
    X, y, qid = datasets.load_svmlight_file(path, query_id=True)
    data = read_train(DataParams(train=path, batch_rows=50), cpu)
    queries = data.targets.queries
    assert_array_equal(data.features, X.toarray().astype(np.float32))
    assert_array_equal(data.targets.labels, y)
    assert_array_equal(np.repeat(queries.ids, np.diff(queries.starts)), qid)

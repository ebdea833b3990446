from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stages.core.errors import UserError
from stages.core.types import Task
from stages.ingest import DataParams
from stages.model.predict import PredictParams, score_file, write_scores
from tests.model.predict.forests import random_model
from tests.reference import scoring as reference

MODEL, TREES = random_model(np.random.default_rng(1), 3, 6)
FEATURES = np.random.default_rng(2).normal(size=(9, 3)).astype("f4")
FEATURES[5] = FEATURES[0]
SCORES = reference.margins(TREES, FEATURES, MODEL.task.intercept[:, None])[0]
QUERIES = ["b", "007", "b", "7", "007", "b", "7", "b", "007"]
RANKS = [
    sum(
        query == QUERIES[row] and (score, -other) >= (SCORES[row], -row)
        for other, (query, score) in enumerate(zip(QUERIES, SCORES, strict=True))
    )
    for row in range(9)
]


@pytest.fixture
def write(tmp_path, cpu):
    """Scores a CSV file of the features, in reverse order, and of `columns`."""

    def run(name, columns=None, model=MODEL, backend=cpu, data=(), **options):
        table = pl.DataFrame(FEATURES[:, ::-1], ["f2", "f1", "f0"]).with_columns(
            pl.Series(key, values) for key, values in (columns or {}).items()
        )
        table.write_csv(tmp_path / "in.csv")
        params = DataParams(test=str(tmp_path / "in.csv"), batch_rows=2, **dict(data))
        output = PredictParams(str(tmp_path / name), **options)
        return write_scores(score_file(model, params, backend), model, output, params)

    return run


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "new/out.tsv"])
def test_ids_scores_and_ranks_come_in_input_order(write, backend, name):
    columns = {"qid": QUERIES, "doc": list("abcdefghi")}
    file = write(name, columns, backend=backend, data={"doc": "doc"}).file
    if name.endswith("parquet"):
        table = pl.read_parquet(file)
    else:
        separator = "\t" if name.endswith("tsv") else ","
        table = pl.read_csv(file, separator=separator, schema_overrides={"score": pl.Float32})
    assert table.to_dict(as_series=False) == {
        "query_id": QUERIES,
        "doc_id": columns["doc"],
        "score": SCORES.tolist(),
        "rank": RANKS,
    }


@pytest.mark.parametrize("top", [1, 3, 10**30])
def test_top_writes_each_query_s_best_rows_in_order(write, top):
    order = sorted(range(9), key=lambda row: (QUERIES.index(QUERIES[row]), RANKS[row]))
    rows = [row for row in order if RANKS[row] <= top]
    written = write("out.parquet", {"qid": QUERIES}, top=top)
    assert written.rows == len(rows)
    assert pl.read_parquet(written.file).rows() == [
        (row, QUERIES[row], SCORES[row], RANKS[row]) for row in rows
    ]
    columns = {"qid": QUERIES, "doc": list("abcdefghi")}
    run = write("out.trec", columns, data={"doc": "doc"}, top=top).file
    docs = pl.read_csv(run, has_header=False, separator=" ")[:, 2]
    assert docs.to_list() == [columns["doc"][row] for row in rows]


@pytest.mark.parametrize(("top", "message"), [(0, "at least 1"), (2, "needs queries")])
def test_top_needs_a_count_and_queries(write, top, message):
    with pytest.raises(UserError, match=f"predict.top .*{message}"):
        write("out.csv", top=top)


def test_without_queries_there_is_no_rank_unless_all_rows_are_one(write):
    assert pl.read_csv(write("out.csv").file).columns == ["score"]
    ranks = pl.read_csv(write("out.csv", data={"single_query": True}).file)["rank"]
    assert ranks.arg_sort().to_list() == np.argsort(-SCORES, kind="stable").tolist()


def test_libsvm_text_needs_no_labels(tmp_path, backend):
    lines = [f"qid:{row % 2} 1:{a} 2:{b} 3:{c}" for row, (a, b, c) in enumerate(FEATURES)]
    (tmp_path / "in.txt").write_text("\n".join(lines) + "\n")
    model = replace(MODEL, schema=replace(MODEL.schema, index_base=1))
    scored = score_file(model, DataParams(test=str(tmp_path / "in.txt"), batch_rows=4), backend)
    np.testing.assert_array_equal(scored.margins[0], SCORES)
    assert scored.queries.ids[scored.query_of_row].tolist() == [row % 2 for row in range(9)]


def test_formulas_stay_text_in_csv_and_unchanged_in_parquet(write):
    docs = ["=1+1", "+x", "-x", "@x", "-12", "a=b", 'say "hi", twice', "é", "x"]
    written = write("out.csv", {"doc": docs}, data={"doc": "doc"})
    assert pl.read_csv(written.file)["doc_id"].to_list() == [f"'{d}" for d in docs[:4]] + docs[4:]
    assert written.warnings.startswith("4 cells")
    written = write("out.parquet", {"doc": docs}, data={"doc": "doc"})
    assert pl.read_parquet(written.file)["doc_id"].to_list() == docs


def test_a_trec_run_is_sorted_by_query_and_rank(write, tmp_path):
    write("out.trec", {"qid": QUERIES, "doc": list("abcdefghi")}, data={"doc": "doc"}, tag="t")
    lines = [line.split(" ") for line in (tmp_path / "out.trec").read_text().splitlines()]
    order = sorted(range(9), key=lambda row: (QUERIES.index(QUERIES[row]), RANKS[row]))
    assert [(*line[:4], np.float32(line[4]), line[5]) for line in lines] == [
        (QUERIES[row], "Q0", "abcdefghi"[row], str(RANKS[row]), SCORES[row], "t") for row in order
    ]


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"doc": list("abcdefghi")}, "data.query"),
        ({"qid": QUERIES}, "data.doc"),
        ({"qid": QUERIES, "doc": [*"abcdefgh", "i j"]}, "Row 9 has the doc_id 'i j'"),
        ({"qid": QUERIES, "doc": list("abadefghi")}, "Query b has the document a more than once"),
        ({"qid": [*QUERIES[:8], None]}, "line 10: the query id is missing"),
        ({"f1": [*"12345678", "x"]}, "line 10"),
    ],
)
def test_a_refusal_leaves_the_output_as_it_was(write, tmp_path, columns, complaint):
    (tmp_path / "out.trec").write_text("earlier")
    with pytest.raises(UserError, match=complaint):
        write("out.trec", columns, data={"doc": "doc"} if "doc" in columns else {})
    assert (tmp_path / "out.trec").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.trec"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("in.csv", "is the data being scored"),
        ("out.xlsx", "must end in one of .csv"),
        ("", "is a folder"),
        ("in.csv/out.csv", "cannot write"),
    ],
)
def test_unusable_outputs_are_refused(write, name, complaint):
    with pytest.raises(UserError, match=complaint):
        write(name)


def test_classifiers_give_classes_and_probabilities(write):
    binary = replace(
        MODEL,
        task=replace(MODEL.task, objective="binary:logistic"),
        schema=replace(MODEL.schema, classes=("no", "yes")),
    )
    table = pl.read_parquet(write("out.parquet", model=binary).file)
    np.testing.assert_allclose(table["score"], 1 / (1 + np.exp(-SCORES)), rtol=1e-6)
    assert table["class"].to_list() == np.where(SCORES > 0, "yes", "no").tolist()
    table = pl.read_parquet(write("out.parquet", model=binary, output_margin=True).file)
    np.testing.assert_array_equal(table["score"], SCORES)

    schema = replace(MODEL.schema, classes=("a", "b", "c"))
    several = replace(MODEL, task=Task("multi:softprob", np.zeros(3, "f4")), schema=schema)
    powers = np.exp(reference.margins(TREES, FEATURES, np.zeros((3, 1), "f4"))).T
    shares = powers / powers.sum(axis=1, keepdims=True)
    table = pl.read_parquet(write("out.parquet", model=several).file)
    np.testing.assert_allclose(table["score_a", "score_b", "score_c"], shares, rtol=1e-6)
    np.testing.assert_allclose(table["score"], shares.max(axis=1), rtol=1e-6)
    assert table["class"].to_list() == ["abc"[best] for best in shares.argmax(axis=1)]


def test_the_score_of_several_quantiles_is_the_one_nearest_the_median(write):
    task = Task("reg:quantileerror", np.zeros(3, "f4"), {"quantile_alpha": [0.1, 0.6, 0.9]})
    table = pl.read_csv(write("out.csv", model=replace(MODEL, task=task)).file)
    assert table.columns == ["score", "score_0.1", "score_0.6", "score_0.9"]
    assert table["score"].to_list() == table["score_0.6"].to_list()

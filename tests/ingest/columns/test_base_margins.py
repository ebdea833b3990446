import numpy as np
import pytest

from stages.core.errors import UserError
from stages.ingest import DataParams, read_train, summarise
from stages.objective import LabelRules

TABLE = "qid,label,a,{}\n1,0,1,0.5\n2,1,2,-1\n1,1,3,2\n"
PLAIN = "qid,label,a\n1,0,1\n2,1,2\n1,1,3\n"
LIBSVM = "0 qid:1 1:1\n1 qid:2 1:2\n1 qid:1 1:3\n"
GROUPED = [[0.5, 2, -1]]


@pytest.mark.parametrize(("column", "setting"), [("base_margin", None), ("m", "m"), ("m", -1)])
def test_a_column_gives_margins_and_is_no_feature(train, later, column, setting):
    data = train(TABLE.format(column), "t.csv", base_margin=setting)
    assert (data.schema.names, data.targets.base_margin.tolist()) == (("a",), GROUPED)
    assert later(data, f"{column},a\n7,1\n", "l.csv").targets.base_margin.tolist() == [[7]]


@pytest.mark.parametrize("outputs", [1, 3])
def test_npz_holds_a_margin_for_each_output(tmp_path, cpu, outputs):
    margins = np.arange(2.0 * outputs).reshape(2, outputs)
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=[0, 1], base_margin=margins)
    data = read_train(DataParams(train=str(tmp_path / "t.npz")), cpu)
    assert data.schema.names == ("f0", "f1")
    assert data.targets.base_margin.tolist() == margins.T.tolist()


@pytest.mark.parametrize(("name", "content"), [("t.txt", LIBSVM), ("t.csv", PLAIN)])
def test_an_init_file_gives_margins_and_counts_as_input(train, later, write, name, content):
    side = write(f"{name}.init", "0.5\t1\n-1\t2\n2\t3\n")
    data = train(content, name, batch_rows=1)
    assert data.targets.base_margin.tolist() == [*GROUPED, [1, 3, 2]]
    assert side in map(str, DataParams(train=side.removesuffix(".init")).input_files())
    with pytest.raises(UserError, match="no base margins, which the training data had"):
        later(data, content, f"later_{name}")


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("1\n2\n", "covers 2 rows"),
        ("", "covers 0 rows"),
        ("1\n2 3\n4\n", "line 2: write 1 number"),
        ("1\n2\nnan\n", "init, line 3: the base margin is missing"),
    ],
)
def test_a_bad_init_file_is_refused(train, write, side, message):
    write("train.txt.init", side)
    with pytest.raises(UserError, match=message):
        train(LIBSVM)


def test_every_row_needs_a_margin(train, write, cpu, tmp_path):
    with pytest.raises(UserError, match="line 3: the base margin is missing"):
        train(TABLE.format("base_margin").replace("-1", ""), "t.csv")
    for name, content in ("1.txt", LIBSVM), ("2.txt", LIBSVM), ("2.txt.init", "1\n2\n3\n"):
        write(f"parts/{name}", content)
    with pytest.raises(UserError, match=r"2\.txt has 1 base margin.* before it have 0"):
        read_train(DataParams(train=str(tmp_path / "parts")), cpu, LabelRules())


def test_margins_that_training_did_not_use_must_be_asked_for(train, later, cpu):
    table = TABLE.format("base_margin")
    data = train(table, "t.csv", ignore=("base_margin",))
    unasked = later(data, table, "l.csv")
    assert unasked.targets.base_margin is None
    assert "set data.base_margin" in unasked.warnings[0]
    asked = later(data, table, "l.csv", base_margin="base_margin")
    assert asked.targets.base_margin.tolist() == GROUPED
    assert "training data has none" in summarise(data, asked, backend=cpu).text
    with pytest.raises(UserError, match=r"data\.base_margin asks for"):
        later(data, table, "l.csv", base_margin="misspelt")

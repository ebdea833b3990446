"""CSV and TSV as people save or type them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.errors import UserError

HEADER = "qid,label,score,brand,clicks\n"
ROWS = "7,2,0.5,b,10\n7,0,,a,20\n3,1,1.25,b,30\n"
CLEAN = HEADER + ROWS
VALUES = [[0.5, 1, 10], [np.nan, 0, 20], [1.25, 1, 30]]


def quote_all(text, separator=","):
    rows = (line.split(",") for line in text.splitlines())
    return "".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


SPELLINGS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   ").replace("\n", " \n "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": quote_all(CLEAN),
    "quoted with spaces": quote_all(CLEAN, " , "),
    "header case": HEADER.upper() + ROWS,
    "numpy header": "# " + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "Judgements, March\n\n" + CLEAN,
    "padded title": "Judgements,,,,\nMade,2024,,,\n,,,,\n" + CLEAN,
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ", ?,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator on header": HEADER.replace("\n", ",\n") + ROWS,
    "pandas index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "float ids": CLEAN.replace("\n7,2", "\n7.0,2.0"),
}


@pytest.mark.parametrize("batch_rows", [1, 1000])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_data(train, spelling, batch_rows):
    data = train(SPELLINGS[spelling], batch_rows=batch_rows)
    assert_array_equal(data.features, VALUES)
    assert_array_equal(data.targets.labels, [2, 0, 1])
    assert_array_equal(data.targets.queries.ids, [7, 3])
    assert data.schema.categories == {1: ("a", "b")}


@pytest.mark.parametrize("title", ["", "Judgements\n"])
def test_without_a_header_columns_go_by_index(train, later, title):
    with pytest.raises(UserError, match=r"data.label to its index"):
        train(title + ROWS)
    data = train(title + ROWS, label=1, query=0)
    assert_array_equal(data.features, VALUES)
    for text in "7,2,0.5,b,10\n", "7,0.5,b,10\n", "0.5,b,10\n":
        assert_array_equal(later(data, text).features, VALUES[:1])
    with pytest.raises(UserError, match="has 6 columns, and the training data had 5"):
        later(data, "7,2,0.5,b,10,1\n")


@pytest.mark.parametrize("first", ["0,1,2,3", "5,oops,1,2"])
def test_a_line_that_could_be_a_header_is_asked_about(train, first):
    with pytest.raises(UserError, match=r"line 1: .*data.header"):
        train(f"{first}\n1,1,0.5,4\n1,0,0.7,5\n", label=1, query=0)
    assert (
        train(f"{first}\n1,1,0.5,4\n1,0,0.7,5\n", label=1, query=0, header=True).targets.rows == 2
    )


@pytest.mark.parametrize("batch_rows", [1, 1000])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,1,1.5", ": there are 3 cells, not 5"),
        ("3,1,1,5,b,30", ": there are 6 cells, not 5"),
        ('3,1,1.5,"b', ": a quoted cell is never closed"),
        ('3,1,1.5,5" disk,30', ": .*data.quote=null"),
        ("3,1,inf,b,30", ", column 'score': inf is beyond"),
        ("3,1,1e39,b,30", ", column 'score': 1e.39 is beyond"),
        ("3,1,oops,b,30", ", column 'score': 'oops'.*data.missing.*data.categorical"),
        ('3,1,1.5,b,"1,234"', ", column 'clicks': '1,234'.*data.decimal"),
        ("3,,1.5,b,30", ": the label is missing"),
        ("3,NaN,1.5,b,30", ": the label is missing"),
        ("3,-1,1.5,b,30", ": the label is -1"),
        ("3,good,1.5,b,30", ", column 'label': the label 'good'"),
        ("Total,3,3.75,,65", ": this looks like a row of totals"),
        (",1,1.5,b,30", ": the query id is missing"),
        ("1.23457E+15,1,1.5,b,30", ", column 'qid': .* has lost digits"),
    ],
)
def test_a_bad_row_is_named(train, row, message, batch_rows):
    text = f'Title\n{CLEAN}\n3,0,2,"two\nlines",5\n{row}\n'
    with pytest.raises(UserError, match=f"train.txt, line 9{message}"):
        train(text, batch_rows=batch_rows)


def test_quotes_can_be_plain_text(train):
    data = train('qid\tlabel\tx\n5" disk\t1\t2\n', quote=None)
    assert data.targets.queries.ids.tolist() == ['5" disk']


def test_a_comma_that_may_mark_thousands_is_asked_about(train):
    text = "qid;label;x\n1;1;1,234\n1;0;2,500\n"
    with pytest.raises(UserError, match=r"line 2, column 'x'.*data.decimal=comma"):
        train(text)
    assert_array_equal(train(text, decimal="comma").features[:, 0], np.float32([1.234, 2.5]))
    with pytest.raises(UserError, match=r"line 3, column 'x': '2.500'"):
        train(text.replace("2,500", "2.500"), decimal="comma")


@pytest.mark.parametrize("cells", [("$5", "$7"), ("5%", "7%"), ("01/02/2024", "03/02/2024")])
def test_decorated_numbers_do_not_become_categories_unasked(train, cells):
    text = "qid,label,x\n1,1,{}\n1,0,{}\n".format(*cells)
    with pytest.raises(UserError, match=r"line 2, column 'x'.*data.categorical"):
        train(text)
    assert train(text, categorical=("x",)).schema.categories == {0: cells}


def test_a_type_that_shows_late_is_seen(train):
    data = train("qid,label,a,b,c\n" + "1,0,1,,\n" * 10_001 + "1,1,1.5,2,red\n", batch_rows=999)
    assert_array_equal(data.features[-2:], [[1, np.nan, np.nan], [1.5, 2, 0]])
    assert data.schema.categories == {2: ("red",)}


def test_missing_words_can_be_chosen_and_are_remembered(train, later):
    data = train("qid,label,land,x\n1,1,NA,-999\n1,0,-,2\n", missing=("-", -999))
    assert_array_equal(data.features, [[0, np.nan], [np.nan, 2]])
    assert_array_equal(later(data, "land,x\nNA,-999\n").features, [[0, np.nan]])


def test_a_repeated_name_and_a_lone_header_are_refused(train):
    with pytest.raises(UserError, match="'x' more than once"):
        train("qid,label,x,x\n1,1,2,3\n")
    with pytest.raises(UserError, match="is empty"):
        train(HEADER)


def test_two_plain_quote_marks_swallow_no_rows(train):
    text = 'qid\tlabel\ttitle\tx\n1\t1\t"Best tv\t1\n1\t0\tradio\t2\n1\t0\tdisc 12"\t3\n'
    with pytest.raises(UserError, match=r"line 2: a quoted cell runs to line 4.*data.quote=null"):
        train(text, "a.tsv", ignore=("title",))
    assert train(text, "a.tsv", ignore=("title",), quote=None).features[:, 0].tolist() == [1, 2, 3]


def test_a_real_line_break_is_kept_even_with_a_rows_worth_of_commas(train):
    text = 'qid,label,title,x\n1,1,"a, b\nc, d, e",1\n1,0,f,2\n'
    assert train(text, "a.csv", ignore=("title",)).features[:, 0].tolist() == [1, 2]


def test_pandas_numbers_for_three_columns_could_be_a_header(train):
    with pytest.raises(UserError, match="could be a header or a row"):
        train("0,1,2\n1,1,0.5\n0,1,0.7\n", "a.csv", label=0, query=1)

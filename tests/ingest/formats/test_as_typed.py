"""Dates, ids, numbers, headers and LibSVM text as people and their tools write them."""

import numpy as np
import pandas as pd
import pytest

from stages.core.errors import UserError
from stages.ingest import from_arrays

DAYS = [20485, 20466]  # 1 February and 13 January 2026


def table(*cells):
    return "label;qid;x\n" + "".join(f"1;1;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    "cells",
    [
        ("2026/02/01", "2026/1/13"),
        ("2026.02.01", "2026-1-13"),
        ("1 Feb 2026", "13-JAN-2026"),
        ("1. February 2026", "January 13, 2026"),
        ("Feb. 1 2026", "2026-Jan-13"),
        ("Sun, 01 Feb 2026 00:00:00 GMT", "Tuesday, January 13th, 2026"),
        ("01.02.2026", "13.01.2026"),
        ("1/2/2026 0:00", "13/1/2026 00:00:00"),
        ("2/1/2026 12:00 AM", "1/13/2026, 12:00:00 AM"),
        ("2026-02-01 00:00:00 UTC", "2026/01/13 02:00:00+02:00"),
    ],
    ids="|".join,
)
def test_dates_that_can_be_read_only_one_way(cells, train):
    data = train(table(*cells), "a.csv", batch_rows=1)
    assert (data.schema.dates, data.features[:, 0].tolist()) == ((0,), DAYS)


def test_later_files_keep_the_order_of_day_and_month(train, later):
    trained = train(table("01/13/2026"), "a.csv")
    assert later(trained, table("02/01/2026"), "b.csv").features[0, 0] == DAYS[0]
    trained = train(table("2026-01-13"), "a.csv")
    assert later(trained, table("1.2.2026", "13.1.2026"), "b.csv").features[:, 0].tolist() == DAYS


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("01/02/2026", "03/04/2026"), "line 2.*order of day and month"),
        (("13/01/2026", "14/01/2026", "01/15/2026"), "line 4.*order of day and month"),
        (("13/01/26", "14/01/26"), "line 2.*dates as 2024-01-31"),
        (("2026/01/13", "2026/02/30"), "line 3.*'2026/02/30'"),
        (("999", "1,234", "2,345", "3,456"), "line 3.*'1,234'.*thousands separators"),
        (("5", "1 234", "1 235"), "line 3.*'1 234'.*thousands separators"),
        (("0,5", "1.234,5", "2.345,5"), "line 3.*'1.234,5'.*thousands separators"),
    ],
)
def test_a_refusal_points_at_the_unclear_cell(cells, cause, train):
    with pytest.raises(UserError, match=cause):
        train(table(*cells), "a.csv")


@pytest.mark.parametrize("other", ["Red shoes", "red\xa0shoes", "red  shoes", "red shoes\u200b"])
def test_query_ids_that_look_alike_get_a_warning(other, train, cpu):
    ids = ["red shoes", "Hats", other]
    from_file = train("label,qid,x\n" + "".join(f"1,{id_},1\n" for id_ in ids), "a.csv")
    for data in from_file, from_arrays(np.ones((3, 1)), qid=ids, backend=cpu):
        (warning,) = data.warnings
        assert f"look alike and are kept apart: 'red shoes', {other!r}" in warning
    assert not from_arrays(np.ones((2, 1)), qid=ids[:2], backend=cpu).warnings


def test_pandas_numbered_header(train):
    frame = pd.DataFrame([[1, 7, 5, 9], [0, 7, 6, 8]])
    data = train(frame.to_csv(), "a.csv", label="0", query="1")
    assert data.features.tolist() == [[5, 9], [6, 8]]
    by_place = train(frame.to_csv(), "a.csv", label=1, query=2)
    assert any("1 is a place from 0, and so the column '0'" in each for each in by_place.warnings)
    for text in frame.to_csv(index=False), frame[[0, 1, 3]].to_csv():
        with pytest.raises(UserError, match=r"Set data\.header"):
            train(text, "a.csv", label=1, query=2)


def test_a_number_past_the_last_place_is_a_name(train):
    assert train("qid,2025,2026\n1,5,1\n", "a.csv", label=2026).schema.names == ("2025",)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.json", "a"])
@pytest.mark.parametrize(
    "start", ["", "\ufeff", "# a, b; c\n" * 9000, "\n" * 300, "# {\n"], ids=lambda text: len(text)
)
def test_letor_text_under_any_name(name, start, train):
    data = train(start + "+1\tqid:a\t1:.5\t2:2 #d1, x\n0\tqid:a\t2:3#d2\n", name)
    assert data.features.tolist() == [[0.5, 2], [0, 3]]


def test_libsvm_text_that_begins_with_rows_of_no_features(train):
    data = train("-1\n" * 30_000 + "1 2:3\n", rules=None)
    assert (data.features.shape, data.features[-1].tolist()) == ((30_001, 2), [0, 3])


def test_a_table_that_mentions_a_time_is_not_libsvm(train):
    assert train("Saved 10:30\nlabel,qid,x\n1,1,2\n0,1,3\n").schema.names == ("x",)


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_svmlights_keys_stand_anywhere_and_a_cost_is_a_weight(batch_rows, train):
    lines = ["1 qid:7 1:1.000000000000000000", "0 sid:2 cost:2.5 1:2 qid:7", "2:0.5 qid:8 1:3"]
    data = train("\n".join(lines) + "\n", rules=None, batch_rows=batch_rows)
    assert data.features.tolist() == [[1], [2], [3]]
    assert data.targets.labels.tolist() == [1, 0, 2]
    assert data.targets.weights.tolist() == [1, 2.5, 0.5]
    assert data.targets.queries.ids.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 qid:1 1:2 qid:2", "'qid:2' is not index:value"),
        ("1 cost:high 1:2", "the weight is 'high'"),
        ("1,3 1:2", "a row has one label"),
    ],
)
def test_libsvm_that_has_no_reading_is_refused(line, cause, train):
    with pytest.raises(UserError, match=cause):
        train(line + "\n", rules=None)

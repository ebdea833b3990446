"""What each column of a table becomes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.errors import UserError
from stages.ingest.columns import kinds
from stages.objective import LabelRules

TABLE = "qid,label,price,brand\n1,1,5,b\n1,0,6,a\n"


def test_columns_with_a_role_are_never_features(train):
    text = "q,y,doc_id,w,qw,shown,x,note\nb,1,d1,1,5,0,7,n\na,0,d2,2,6,0,8,n\nb,0,d3,3,5,1,9,n\n"
    roles = {"query": "q", "label": "y", "weight": "w", "query_weight": "qw", "position": "shown"}
    data = train(text, **roles, ignore=("note",))
    assert data.schema.names == ("x",)
    assert_array_equal(data.features[:, 0], [7, 9, 8])
    assert_array_equal(data.targets.weights, [1, 3, 2])
    assert_array_equal(data.targets.positions, [0, 1, 0])
    assert_array_equal(data.targets.queries.weights, [5, 6])
    assert data.targets.doc_ids.tolist() == ["d1", "d2", "d3"]
    with pytest.raises(UserError, match="line 4: query b has the query weight 4 here and 5 before"):
        train(text.replace("3,5,1", "3,4,1"), **roles)


def test_a_feature_named_like_a_role_is_pointed_out(train):
    (warning,) = train(TABLE.replace("price", "Weight")).warnings
    assert "'Weight' is used as a feature" in warning


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (TABLE, {"label": "lable"}, "data.label: .* Did you mean 'label'"),
        (TABLE, {"ignore": ("colour",)}, "data.ignore: .* no column 'colour'"),
        (TABLE, {"label": "price", "weight": "price"}, "both data.label and data.weight"),
        (TABLE.replace("price", "target"), {}, "could be the label column. Set data.label"),
        (TABLE.replace("qid", "topic"), {}, "no query ids.*data.query"),
    ],
)
def test_doubt_about_a_role_names_the_key(train, text, settings, message):
    with pytest.raises(UserError, match=message):
        train(text, **settings)


def test_later_files_are_matched_by_name(train, later):
    data = train(TABLE)
    assert_array_equal(later(data, "BRAND,extra,Price\na,x,9\n").features, [[9, 0]])
    with pytest.raises(UserError, match="lacks the training data's column 'price'"):
        later(data, "qid,label,brand\n1,1,a\n")
    with pytest.raises(UserError, match="line 2, column 'price': '2024-01-01' is not a number"):
        later(data, "price,brand\n2024-01-01,a\n")
    with pytest.raises(UserError, match="there is no label"):
        later(data, "qid,price,brand\n1,1,a\n", rules=LabelRules())


def test_a_new_category_is_missing_and_reported(train, later):
    data = later(train(TABLE), "price,brand\n1,b\n2,c\n")
    assert_array_equal(data.features[:, 1], [1, np.nan])
    assert "line 3, column 'brand': 'c' is not in the training data" in data.warnings[0]


def test_ids_and_free_text_are_refused(train, monkeypatch):
    text = "qid,label,x,url\n" + "".join(f"1,0,1,page-{row}\n" for row in range(30))
    with pytest.raises(UserError, match=r"'url' looks like an id or free text.*data.ignore"):
        train(text)
    assert len(train(text, categorical=("url",)).schema.categories[1]) == 30
    monkeypatch.setattr(kinds, "MAX_IDS", 29)
    with pytest.raises(UserError, match="limit of 29 categories"):
        train(text, categorical=("url",))


def test_booleans_are_one_and_zero_and_dates_are_days(train, later):
    days = ["1970-01-03", "1970-01-02 12:00", "1970-01-02T08:00:00+02:00", "1970-01-01T06:00:00Z"]
    flags = ["TRUE", "false", "True", ""]
    rows = "".join(f"1,0,{flag},{day}\n" for flag, day in zip(flags, days, strict=True))
    data = train("qid,label,new,seen\n" + rows)
    assert_array_equal(data.features.T, [[1, 0, 1, np.nan], [2, 1.5, 1.25, 0.25]])
    with pytest.raises(UserError, match="'45000' is not a date"):
        later(data, "new,seen\n1,45000\n")


def test_a_column_that_float32_changes_is_named(train):
    (warning,) = train(TABLE.replace(",6,", ",1700000001,")).warnings
    assert warning.startswith("Column 'price' loses information as float32: 1700000001")


@pytest.mark.parametrize(
    ("rules", "written", "classes", "labels"),
    [
        (LabelRules("binary:logistic"), "yes no yes", ("no", "yes"), [1, 0, 1]),
        (LabelRules("binary:logistic"), "True FALSE 0.5", (), [1, 0, 0.5]),
        (LabelRules("multi:softprob"), "10 9 1.0", ("1", "9", "10"), [2, 1, 0]),
        (LabelRules("multi:softprob"), "2 0 1", (), [2, 0, 1]),
        (LabelRules("multi:softprob", num_class=4), "3 1 2", (), [3, 1, 2]),
    ],
)
def test_classes_are_numbered_in_order(train, rules, written, classes, labels):
    data = train("label,x\n" + "".join(f"{label},1\n" for label in written.split()), rules=rules)
    assert data.schema.classes == classes
    assert_array_equal(data.targets.labels, labels)


def test_an_unknown_or_surplus_class_is_refused(train, later):
    rules = LabelRules("binary:logistic")
    data = train("label,x\nyes,1\nno,2\n", rules=rules)
    with pytest.raises(UserError, match="line 3: the label 'maybe' is not one of"):
        later(data, "label,x\nno,1\nmaybe,2\n", rules=rules)
    with pytest.raises(UserError, match="3 distinct labels"):
        train("label,x\nyes,1\nno,2\nYes,3\n", rules=rules)


def test_categories_that_look_the_same_are_one(train):
    data = train("qid,label,brand\n1,1,Café Noir\n1,0,Cafe\u0301\xa0Noir\n")
    assert data.schema.categories == {0: ("Café Noir",)}


def test_column_names_are_never_patterns(train):
    data = train("^a$,*,a,qid,label\n1,x,3,1,1\n2,y,NA,1,0\n")
    assert_array_equal(data.features, [[1, 0, 3], [2, 1, np.nan]])


@pytest.mark.parametrize(
    ("column", "settings"),
    [("row_id", {}), ("id", {}), ("relevance", {"label": "label"}), ("weight", {"weight": "w"})],
)
def test_a_second_column_for_a_role_is_pointed_out(train, column, settings):
    data = train(f"qid,label,doc,w,{column}\n1,0,x,1,1\n1,1,y,2,2\n", "t.csv", **settings)
    assert data.warnings == (
        f"Column {column!r} is used as a feature. If it is not one, leave it out (add it to "
        "data.ignore).",
    )


@pytest.mark.parametrize("role", ["label", "query", "doc", "weight"])
def test_a_misspelt_role_in_a_later_file_is_refused(train, later, role):
    trained = train(TABLE, "a.csv")
    with pytest.raises(UserError, match=rf"data.{role}: .*no column 'clikced'.*'clicked'"):
        later(trained, "qid,label,price,brand,clicked\n1,1,5,b,0\n", "b.csv", **{role: "clikced"})


def test_a_file_to_score_may_lack_the_label_that_training_named(train, later):
    trained = train(TABLE, "a.csv", label="Label")
    assert later(trained, "price,brand\n5,b\n", "b.csv", label="Label").targets.labels is None

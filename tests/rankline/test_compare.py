import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import rankline
from rankline import UserError, compare
from tests.estimators.peers import GRADES, QID, SIGNAL, X, both

SCATTERED = QID % 20 + np.arange(600) % 3 * 20
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(query_id=SCATTERED)
OLD = np.random.default_rng(1).normal(size=600)


@pytest.fixture(scope="module")
def ranker():
    return both("Ranker")[0].fit(FRAME, GRADES)


def test_it_gives_the_commands_verdict(ranker, tmp_path):
    ranker.save_model(tmp_path / "model.json")
    FRAME.assign(label=GRADES, old=OLD).to_parquet(tmp_path / "rows.parquet")
    sides = {"model": tmp_path / "model.json", "baseline": "column:old", "metrics": ["ndcg@5"]}
    settings = {"pipeline": "compare", "data.test": tmp_path / "rows.parquet", "device": "cpu"}
    run = rankline.run(None, settings | sides | {"home": tmp_path})
    expected = run.summary["comparison"]["metrics"]["ndcg@5"]
    found = compare(*[*sides.values()][:2], FRAME.assign(old=OLD), GRADES, metrics="ndcg@5")
    metric = found.metrics["ndcg@5"]
    assert [metric.difference, *metric.interval] == [expected["difference"], *expected["interval"]]
    assert found.verdict.outcome == "better"
    assert found.verdict.text in " ".join(repr(found).split())


def test_a_model_and_its_scores_are_the_same(ranker):
    theirs = both("Ranker")[1].fit(FRAME[list("abcd")], GRADES, qid=QID)
    scores = ranker.predict(FRAME), theirs.predict(FRAME[list("abcd")])
    of_scores = compare(*scores, y=GRADES, qid=SCATTERED, draws=100)
    assert compare(ranker, theirs, FRAME, GRADES, draws=100).metrics == of_scores.metrics


def test_segments_and_a_requirement(ranker):
    half = {"half": np.where(SCATTERED < 30, "first", "second")}
    found = compare(OLD, ranker, FRAME, GRADES, segments=half, require="no_worse", draws=500)
    assert not found.gate.holds
    assert [(s.value, s.queries) for s in found.segments] == [("first", 30), ("second", 30)]


def test_classifiers_are_compared_on_their_own_metric():
    labels = np.array(["low", "mid", "high"])[GRADES]
    first, second = (both("Classifier", n_estimators=n)[0].fit(X, labels) for n in (1, 3))
    metric = compare(first, second, X, labels).metrics["mlogloss"]
    assert metric.baseline == pytest.approx(log_loss(labels, second.predict_proba(X)))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "needs queries"),
        ({"qid": QID, "baseline": OLD[1:]}, "599 scores"),
        ({"qid": QID, "baseline": OLD * np.nan}, "no score for 600"),
        ({"qid": QID, "confidence": 2}, "^confidence must be"),
        ({"qid": QID, "requires": "better"}, "Did you mean require"),
        ({"qid": QID, "segments": {"grade": GRADES}}, "the same on every row of a query"),
    ],
)
def test_mistakes_are_named(arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        compare(**{"model": SIGNAL, "baseline": OLD, "y": GRADES} | arguments)

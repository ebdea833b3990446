import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Task
from stages.evaluation import EvaluationParams, evaluate, watch
from tests.core.ranking.samples import Rows, binary, graded, run, some_weights
from tests.reference import ranking as reference

NDCGS = {"ndcg@1": (1, 1), "ndcg@10-": (10, 0), "ndcg@40": (40, 1), "ndcg": (None, 1)}


def xgboost_means(rows, metrics, **settings):
    booster, matrix = rows.xgboost(pytest.importorskip("xgboost"), **settings)
    booster.set_param([("eval_metric", metric) for metric in metrics])
    values = [float(part.split(":")[1]) for part in booster.eval(matrix).split()[1:]]
    return dict(zip(metrics, values, strict=True))


@pytest.mark.parametrize("exponential", [True, False])
def test_ndcg_matches_plain_numpy_and_has_the_same_bits_on_both_devices(cpu, cuda, exponential):
    rows = graded((3, 0, 1, 32, 33, 150))
    rows.labels[:3], rows.labels[5::7] = 0, 1.5
    rows.query_weights = some_weights(6)
    found, on_cuda = (rows.evaluate(b, *NDCGS, ndcg_exp_gain=exponential) for b in (cpu, cuda))
    assert on_cuda.means == found.means
    for name, (cutoff, empty) in NDCGS.items():
        options = {"cutoff": cutoff, "exponential": exponential, "without_relevant": empty}
        wanted = reference.by_query(
            reference.ndcg, rows.starts, rows.scores, rows.labels, **options
        )
        np.testing.assert_allclose(found.by_query[name], wanted, rtol=1e-11)
        weights = rows.query_weights.astype(np.float64)
        assert found.means[name] == pytest.approx(np.average(wanted, weights=weights), rel=1e-11)
        assert on_cuda.by_query[name].tobytes() == found.by_query[name].tobytes()


# With weights, XGBoost miscounts a query without a relevant row unless it scores 0.
@pytest.mark.parametrize(("weighted", "metrics"), [(False, ["ndcg@5"]), (True, ["ndcg@40-"])])
def test_ndcg_matches_xgboost(cpu, weighted, metrics):
    rows = graded()
    rows.labels[:3] = 0
    rows.query_weights = some_weights(len(rows.starts) - 1) if weighted else None
    wanted = xgboost_means(rows, metrics, objective="rank:ndcg")
    assert rows.evaluate(cpu, *metrics).means == pytest.approx(wanted, rel=1e-6)


def test_a_perfect_ranking_scores_exactly_one(backend):
    rows = graded()
    rows.scores, rows.query_weights = rows.labels, some_weights(len(rows.starts) - 1)
    assert rows.evaluate(backend, "ndcg").means == {"ndcg": 1.0}


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("reg:squarederror", ["rmse", "mae"]),
        ("binary:logistic", ["logloss", "rmse", "mae", "error", "auc"]),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_losses_agree_on_both_devices_and_with_xgboost(cpu, cuda, name, metrics, weighted):
    rows = binary()
    rows.scores[::2] = rows.scores[::2].round()
    rows.weights = some_weights(3000) if weighted else None
    found = rows.evaluate(cpu, *metrics, name=name)
    assert found.by_query == {}
    assert rows.evaluate(cuda, *metrics, name=name).means == found.means
    assert found.means == pytest.approx(xgboost_means(rows, metrics, objective=name), rel=1e-6)


def test_watch_follows_the_scores_and_keeps_the_order_of_names(backend):
    rows, names = graded(), ("ndcg@3", "rmse", "ndcg@10")
    scores = rows.margins(backend)
    params = EvaluationParams(names)
    bound = watch(scores, rows.targets(backend), rows.task(backend), params, backend)
    run(bound)
    rows.scores = rows.scores[::-1] / 100
    backend.assign(scores.margins, rows.scores[None])
    tap = run(bound)
    means = tap.decode(*map(backend.to_host, tap.buffers))
    assert tuple(means) == names
    assert means == rows.evaluate(backend, *names, rules={"ties": "average"}).means


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("rank:ndcg", "ndcg@32"),
        ("reg:squarederror", "rmse"),
        ("binary:logistic", "logloss"),
        ("rank:map", "map@32"),
        ("rank:pairwise", "ndcg@32"),
        ("reg:absoluteerror", "mae"),
    ],
)
def test_without_metrics_the_objective_chooses(cpu, name, metric):
    assert list(binary(50).evaluate(cpu, name=name).means) == [metric]


@pytest.mark.parametrize(
    ("objective", "metric", "message"),
    [
        ("rank:ndcg", "ndcg@5", "Row 4 .* ndcg@5 needs labels from 0 to 31"),
        ("binary:logistic", "logloss", "Row 4 .* logloss needs labels from 0 to 1"),
        ("rank:ndcg", "logloss", "logloss needs probabilities"),
        ("binary:logistic", "merror", "merror needs probabilities of several"),
        ("binary:logistic", "quantile", "quantile needs quantiles"),
        ("binary:logistic", "auc", "Row 4 .* auc needs labels of 0 or 1"),
        ("rank:ndcg", "auc", "auc compares rows across queries"),
        ("rank:ndcg", "err@3", "Row 4 .* raise evaluation.err_max_grade"),
    ],
)
def test_a_metric_that_does_not_fit_is_refused(cpu, objective, metric, message):
    rows, task = binary(10), Task(objective, np.zeros(1, np.float32))
    rows.labels[3] = 40
    with pytest.raises(UserError, match=message):
        evaluate(rows.margins(cpu), rows.targets(cpu), task, EvaluationParams((metric,)), cpu)


@pytest.mark.parametrize(
    ("name", "options", "metrics"),
    [
        ("multi:softprob", {"num_class": 3}, ["mlogloss", "merror", "auc"]),
        ("reg:quantileerror", {"quantile_alpha": [0.1, 0.5, 0.8]}, ["quantile"]),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_of_several_outputs_agree_with_xgboost(cpu, cuda, name, options, metrics, weighted):
    random = np.random.default_rng(0)
    labels = random.choice(3, 700, p=[0.6, 0.3, 0.1])
    scores = (random.normal(size=(3, 700)) + np.eye(3)[labels].T).astype(np.float32)
    rows = Rows(scores, labels, weights=some_weights(700) if weighted else None)
    found = rows.evaluate(cpu, *metrics, name=name, **options).means
    assert rows.evaluate(cuda, *metrics, name=name, **options).means == found
    with pytest.raises(UserError, match="rmse takes one score for each row"):
        rows.evaluate(cpu, "rmse", name=name, **options)
    assert found == pytest.approx(xgboost_means(rows, metrics, objective=name, **options), rel=1e-6)


def test_auc_of_one_class_is_refused(backend):
    rows = Rows(np.zeros(3), np.array([1, 1, 0]), weights=np.array([1, 1, 0]))
    with pytest.raises(UserError, match="auc needs rows of two classes"):
        rows.evaluate(backend, "auc", name="binary:logistic")


def test_the_data_digest_follows_labels_and_queries_but_not_scores(cpu):
    rows = graded((4, 4))
    digests = [rows.evaluate(cpu).data_digest]
    for field, value in ("scores", -rows.scores), ("labels", rows.labels + 1), ("starts", None):
        setattr(rows, field, value)
        digests.append(rows.evaluate(cpu).data_digest)
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


@pytest.mark.gpu
def test_auc_over_many_tiles_has_the_same_bits_on_the_gpu(cpu, cuda):
    rows = binary(600_000)
    rows.scores, rows.weights = rows.scores.round(3), some_weights(600_000)
    found, on_gpu = (rows.evaluate(b, "auc", name="binary:logistic").means for b in (cpu, cuda))
    assert on_gpu == found

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import BatchedRows, RelativeFeature
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams, evaluate
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model import load_model, model_digest, save_model
from stages.model.forest import split_features
from stages.model.predict import predict
from stages.model.relative import sources_of
from stages.relative import Relative, RelativeParams, choose_relative
from stages.sampling import SamplingParams
from stages.training import Extras, Settings, Training, prepare, train
from tests.growth.growing import categorical, compressed
from tests.reference.relative import relative_to_query

SIZE = 8
FORMS = RelativeParams(True, ("z", "minmax", "rank"))
SETTINGS = Settings(
    6, tree=TreeParams(max_depth=3), evaluation=EvaluationParams(("ndcg@3",)), relative=FORMS
)


def lists(backend, seed=0, queries=150):
    """The best row has the middle price of its list, and each list has its own level of prices."""
    rng = np.random.default_rng(seed)
    prices = rng.random((queries, SIZE)) + 100 * rng.random((queries, 1))
    labels = prices.argsort(axis=1).argsort(axis=1) == SIZE // 2
    x = np.c_[prices.ravel(), np.arange(queries).repeat(SIZE), rng.integers(3, size=labels.size)]
    x = np.c_[x, np.where(rng.random(len(x)) < 0.3, np.nan, rng.random(len(x)))]
    return from_arrays(x, labels.ravel(), backend=backend, group=[SIZE] * queries)


def ndcg(model, data, backend):
    scores = predict(model, data, backend)
    return evaluate(scores, data.targets, model.task, SETTINGS.evaluation, backend).means["ndcg@3"]


def sources(model):
    return {*sources_of(model)[split_features(model.forest)]}


def test_trees_learn_what_no_row_shows_alone(cpu):
    data, test = lists(cpu), lists(cpu, 1)
    plain = train(data, replace(SETTINGS, relative=RelativeParams()), cpu).model
    assert plain.relative is None
    assert ndcg(plain, test, cpu) < 0.5
    assert ndcg(train(data, SETTINGS, cpu).model, test, cpu) > 0.99


@pytest.mark.parametrize("streamed", [False, True])
def test_the_rounds_score_validation_data_as_the_model_does(backend, streamed):
    valid = whole = lists(backend, 1, 40)
    if streamed:
        cells = backend.to_host(valid.features)
        parts = [(slice(0, 99), cells[:99]), (slice(99, len(cells)), cells[99:])]
        valid = replace(valid, features=BatchedRows(cells.shape, lambda: parts, "sample"))
    tree = TreeParams(max_depth=4, extra_trees=True, min_child_weight=0)
    settings = replace(SETTINGS, tree=tree)
    training = Training(lists(backend, queries=60), settings, backend, valid)
    for _ in training.run():
        pass
    model, (_, scores) = training.model(), training.bound.watched["valid"]
    assert {each.form for each in model.relative} == {*FORMS.forms}
    expected = predict(model, whole, backend).margins
    assert backend.to_host(scores.margins).tobytes() == backend.to_host(expected).tobytes()


def test_only_numbers_that_vary_within_a_query_are_chosen(backend):
    data = categorical({2: 3})(lists(backend), backend)
    expected = RelativeFeature(0, "z"), RelativeFeature(3, "z")
    assert choose_relative(data, RelativeParams(True), backend) == Relative(expected, SIZE)
    named = RelativeParams(True, features=("f[013]",))
    assert choose_relative(data, named, backend).features == expected
    assert choose_relative(data, RelativeParams(True, features=("f1",)), backend) is None
    with pytest.raises(UserError, match="'f2' holds categories"):
        choose_relative(data, RelativeParams(True, features=("f2",)), backend)
    with pytest.raises(UserError, match=r"relative\.features: .* no column 'g'"):
        choose_relative(data, RelativeParams(True, features=("g",)), backend)
    loosely = RelativeParams(True, features=("F0", "f_3"))
    assert choose_relative(data, loosely, backend).features == expected


def test_of_too_many_features_those_are_chosen_that_agree_best_within_queries(backend):
    rng = np.random.default_rng(0)
    labels, level = rng.random(2000), rng.normal(size=200).repeat(10) * 100
    noisy = [sign * labels + rng.normal(size=2000) * noise for sign, noise in [(1, 2), (-1, 0.2)]]
    x = np.stack([level, level + rng.random(2000), noisy[0], noisy[1] - level, labels * 1e-9], 1)
    x[::3, 3] = np.nan
    data = from_arrays(x, labels + level, backend=backend, group=[10] * 200)

    def chosen(**settings):
        found = choose_relative(data, RelativeParams(True, **settings), backend)
        return [each.feature for each in found.features]

    best = [chosen(max_features=most) for most in (1, 2, 3, None)]
    assert best == [[4], [3, 4], [2, 3, 4], [1, 2, 3, 4]]
    assert chosen(max_features=1, features=("f1", "f2")) == [1, 2]


def test_data_that_cannot_have_them_is_refused(cpu):
    data = lists(cpu)
    with pytest.raises(UserError, match="stored sparse"):
        choose_relative(compressed(True)(data, cpu), FORMS, cpu)
    with pytest.raises(UserError, match="has no queries"):
        choose_relative(replace(data, targets=replace(data.targets, queries=None)), FORMS, cpu)


@pytest.mark.parametrize("max_bin", [2, 16, 256, 1000])
@pytest.mark.parametrize("longest", [2, 8, 255, 256, 100_000])
def test_the_grid_rises_and_fits_a_byte(cpu, max_bin, longest):
    relative = Relative(tuple(RelativeFeature(0, form) for form in FORMS.forms), longest)
    cuts = prepare(lists(cpu, queries=3), CutParams(max_bin), cpu, relative).cuts
    for edges in np.split(cuts.values, cuts.ptrs[1:-1])[4:]:
        assert 2 <= len(edges) <= min(max_bin, 255)
        assert (np.diff(edges) > 0).all()
    assert max_bin < 16 or -edges[0] == edges[-2] > 0.7 * longest - 1


def test_a_constraint_holds_through_the_relative_forms_too(cpu):
    settings = replace(SETTINGS, tree=TreeParams(max_depth=3, monotone_constraints=(1,)))
    model = train(lists(cpu), settings, cpu).model
    assert RelativeFeature(0, "rank") in model.relative
    one = lists(cpu, 1, 1).features
    moved = np.tile(one, (101, 1))
    moved[::SIZE, 0] = np.linspace(one[:, 0].min() - 1, one[:, 0].max() + 1, 101)
    data = from_arrays(moved, backend=cpu, group=[SIZE] * 101)
    steps = np.diff(predict(model, data, cpu).margins[0, ::SIZE])
    assert steps.min() == 0 < steps.max()


@pytest.mark.parametrize(
    "change",
    [
        {"sampling": SamplingParams(features=("f3",))},
        {"sampling": SamplingParams(colsample_bytree=0.25, feature_weights=(0, 0, 0, 1))},
    ],
)
def test_a_feature_that_is_left_out_takes_its_forms_along(cpu, change):
    model = train(lists(cpu), replace(SETTINGS, **change), cpu).model
    assert model.relative
    assert sources(model) == {3}


def test_the_forms_of_a_feature_share_its_interaction_groups(cpu):
    tree = TreeParams(max_depth=3, extra_trees=True, interaction_constraints=((0, 2), (1, 3)))
    model = train(lists(cpu), replace(SETTINGS, rounds=1, tree=tree), cpu).model
    assert len(split_features(model.forest)) > 1
    assert sources(model) <= {0, 2}


def test_a_continued_model_keeps_the_earlier_forms(cpu):
    data = lists(cpu)
    earlier = train(data, replace(SETTINGS, relative=RelativeParams(True, ("z",))), cpu).model
    settings = replace(SETTINGS, relative=RelativeParams(True, ("rank",)))
    training = Training(data, settings, cpu, data, extras=Extras(earlier))
    for _ in training.run():
        pass
    model, (_, scores) = training.model(), training.bound.watched["valid"]
    assert {each.form for each in model.relative} == {"z", "rank"}
    assert predict(model, data, cpu).margins.tobytes() == scores.margins.tobytes()


def test_the_file_and_the_digest_hold_the_forms(cpu, tmp_path):
    model = train(lists(cpu), SETTINGS, cpu).model
    save_model(model, path := tmp_path / "model.json")
    assert load_model(path).relative == model.relative
    document = json.loads(path.read_text())
    assert document["version"] == 2
    other = (replace(model.relative[0], feature=1), *model.relative[1:])
    assert model_digest(replace(model, relative=other)) != model_digest(model)
    document["relative"][0]["form"] = "median"
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match="is damaged"):
        load_model(path)


def test_a_stored_model_scores_as_it_did(cpu):
    model = load_model(Path(__file__).with_name("model_v2.json"))
    data = lists(cpu, 1, 2)
    (split, *leaves), first = model.forest.nodes, len(model.schema.names)
    assert model.relative[split["feature"] - first] == RelativeFeature(0, "rank")
    ranks = relative_to_query(data.features[:, 0], np.arange(2 * SIZE) // SIZE, "rank")
    expected = np.where(ranks < split["threshold"], *(leaf["value"] for leaf in leaves))
    np.testing.assert_array_equal(predict(model, data, cpu).margins[0], expected)
    assert len(set(expected)) == 2

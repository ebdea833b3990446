import dataclasses
import re
from pathlib import Path

import pytest
import yaml

from pipelines.config import CONF, bundled_settings, compose
from pipelines.config.overrides import quoted_override
from pipelines.graph import stage_nodes
from pipelines.job import plan_run
from stages.core.errors import UserError
from stages.core.params import Setting

EXPERIMENTS = sorted(path.stem for path in (CONF.parent / "experiments").glob("*.yaml"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_experiment(name, text):
    Path("experiments").mkdir(exist_ok=True)
    Path("experiments", f"{name}.yaml").write_text(text)


def test_the_experiment_s_values_reach_the_stages():
    boost = plan_run(compose(["+experiment=ltr_ndcg"])).graph["boost"]
    tree = boost.body["grow"].params
    assert (tree.max_depth, tree.learning_rate, boost.rounds) == (6, 0.1, 100)
    assert boost.body["grads"].params.name == "rank:ndcg"
    assert boost.body["watch"].params.metrics == ("ndcg@10", "ndcg@1", "ndcg@5")
    assert boost.until.params.early_stopping_rounds == 20
    assert plan_run(compose()).graph["boost"].body["grow"].params != tree


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_bundled_experiment_composes(name):
    needs = ["data.dir=fold"] if name == "mslr" else []
    assert plan_run(compose([f"+experiment={name}", *needs])).graph


def test_mslr_reads_a_fold_with_the_settings_of_ltr_ndcg():
    spelled_out = compose(["+experiment=ltr_ndcg", "data.dir=F"])
    assert compose(["+experiment=mslr", "data.dir=F"]) == spelled_out


def test_every_field_is_a_key_with_its_class_s_default():
    config = compose()
    names = {*config, *(n for section in config.values() if type(section) is dict for n in section)}
    for node in stage_nodes(plan_run(config).graph):
        if node.params is not None:
            assert {field.name for field in dataclasses.fields(node.params)} <= names
            assert node.params == type(node.params)()


def test_the_readers_learn_which_labels_the_objective_takes():
    def rules(*overrides):
        return plan_run(compose(overrides)).graph["label_rules"].call({}, {})

    assert rules().ndcg_exp_gain
    assert not rules("objective.ndcg_exp_gain=false").ndcg_exp_gain


def test_a_user_s_experiment_builds_on_ours_and_the_command_line_wins():
    write_experiment("mine", "defaults: [ltr_ndcg, _self_]\nrounds: 7\ntree: {max_depth: 3}")
    config = compose(["+experiment=mine", "rounds=9"])
    tree = config["tree"]
    assert (config["rounds"], tree["max_depth"], tree["learning_rate"]) == (9, 3, 0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tree: {max_depht: 3}", "Unknown key tree.max_depht. Did you mean tree.max_depth?"),
        ("round: 3", "Unknown key round. Did you mean rounds?"),
        ("max_depth: 3", "Did you mean tree.max_depth?"),
        ("trees: {max_depth: 3}", "Did you mean tree?"),
        ("tree: [", "mine.yaml"),
        ("rounds: ${nothing}", "nothing"),
    ],
)
def test_a_mistake_in_an_experiment_file_is_refused(text, message):
    write_experiment("mine", text)
    with pytest.raises(UserError, match=re.escape(message)):
        compose(["+experiment=mine"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tree.max_depht=3", "Did you mean tree.max_depth?"),
        ("+tree.max_depht=3", "Did you mean tree.max_depth?"),
        ("+experiment=ltr", "ltr_ndcg"),
        ("+experiment=mslr", "data.dir has no value"),
        ("tree.max_depth=deep", "tree.max_depth must be a whole number"),
        ("tree.learning_rate=-1", "learning_rate"),
        ("rounds=0", "rounds must be at least 1"),
        ("threads=two", "threads must be a whole number or null"),
    ],
)
def test_a_mistake_on_the_command_line_is_refused(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        plan_run(compose([override]))


@pytest.mark.parametrize(
    "path",
    ["date=2024/x.parquet", "größe.csv", "2024_01", "1e3", "p[0-9].txt", "a,b (1).csv", "it's"],
)
def test_a_path_needs_no_quotes(path):
    assert compose([f"data.train={path}"])["data"]["train"] == path


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("path=d=1/x,plain,7", "path='d=1/x',plain,'7'"),
        ("names=[größe, 3]", "names=['größe', 3]"),
        ("depth=4,6", "depth=4,6"),
        ("depth=range(1,4)", "depth=range(1,4)"),
        ("path=null", "path=null"),
        ("names=[a,b],[c]", "names=[a,b],[c]"),
    ],
)
def test_quoting_leaves_sweeps_and_lists_their_meaning(override, expected):
    assert quoted_override(override, {"path": Setting(str | None, None)}, is_sweep=True) == expected


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("tree.eta=1", "mean tree.learning_rate?"),
        ("+gamma=1", "mean tree.min_split_loss?"),
        ("tree.lambda=1", "mean tree.reg_lambda?"),
        ("alpha=1", "mean tree.reg_alpha?"),
        ("random_state=1", "mean seed?"),
        ("n_jobs=1", "mean threads?"),
        ("tree.nthread=1", "mean threads?"),
        ("n_estimators=1", "mean rounds?"),
        ("num_boost_round=1", "mean rounds?"),
        ("objective.eval_metric=auc", "mean metrics?"),
        ("objective=rank:pairwise", "Write objective.name=rank:pairwise."),
        ("max_depth=4", "mean tree.max_depth?"),
        ("tree.max_bin=4", "mean cuts.max_bin?"),
        ("tree.tree_method=hist", "no counterpart"),
    ],
)
def test_xgboost_s_names_lead_to_the_right_key(override, advice):
    with pytest.raises(UserError, match=re.escape(advice)):
        compose([override])


def test_every_alias_leads_to_a_key():
    aliases = yaml.safe_load((CONF / "aliases.yaml").read_text())
    assert set(filter(None, aliases.values())) <= {"rounds", *bundled_settings()}


@pytest.mark.parametrize(
    ("pipeline", "word"), [("train", "model=abc"), ("train", "output=a"), ("predict", "rounds=5")]
)
def test_a_key_that_only_another_pipeline_reads_gets_a_warning(pipeline, word):
    with pytest.warns(match=f"{word.partition('=')[0]} has no effect"):
        compose([f"pipeline={pipeline}", word])


@pytest.mark.filterwarnings("error")
def test_keys_in_use_and_an_experiments_own_get_no_warning():
    words = ["+experiment=ltr_ndcg", "seed=1", "device=cpu", "tracking.enabled=false"]
    assert compose([*words, "rounds=3", "tree.max_depth=2", "cluster=dask"])["rounds"] == 3
    assert compose([*words, "pipeline=predict", "model=abc"])["model"] == "abc"

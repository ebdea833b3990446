import pytest
from omegaconf import OmegaConf

from pipelines.config import bundled_settings, plain_config, plain_jobs
from pipelines.config.overrides import quoted_override
from pipelines.config.sources import hydra_compose
from pipelines.config.words import _read_by_hydra, read_word


@pytest.mark.parametrize(
    "words",
    [
        "+experiment=ltr_ndcg tree.max_depth=3 metrics=[ndcg@3] data.train=a=1/b.csv seed=1 seed=2",
        "pipeline=cv +experiment=regression tree.learning_rate=1e-2 early_stopping_rounds=null",
        "cluster=dask cluster.workers=2 pipeline.nodes.cuts.stage=mine.cuts data.ignore=[a,1]",
    ],
)
def test_values_set_in_a_kept_composition_give_what_hydra_composes(words):
    quoted = [quoted_override(word, bundled_settings()) for word in words.split()]
    assert plain_config(words.split()) == OmegaConf.to_container(hydra_compose(quoted))


@pytest.mark.parametrize(
    "key",
    ["data.train", "data.label", "data.ignore", "metrics", "rounds", "tree.learning_rate", "eager"],
)
@pytest.mark.parametrize("is_sweep", [False, True])
def test_a_simple_word_is_read_as_hydra_reads_it(key, is_sweep):
    texts = "a a.b ./a /a/b.csv ndcg@3- rank:ndcg 1 01 1.5 1. 1e3 true True null"
    texts += " Null inf nan e5 [a,b] [1] [] a,b 1,2 a-"
    for word in (f"{key}={text}" for text in texts.split()):
        ours, theirs = read_word(word, is_sweep), _read_by_hydra(word, is_sweep)
        assert repr(ours and [value for _, value in ours.choices]) == repr(
            theirs and [value for _, value in theirs.choices]
        ), word


@pytest.mark.parametrize(
    "word",
    [
        "+extra=1",
        "~rounds",
        "tree={max_depth:2}",
        "rounds=${seed}",
        "tree.depth=2",
        "seed=1,2",
        "hydra.verbose=true",
        "+experiment=sweep_joblib",
        "pipeline=on_a_search_path",
        "--cfg",
    ],
)
def test_anything_more_is_left_to_hydra(word):
    assert plain_config([word]) is None


def test_an_edited_experiment_is_composed_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").mkdir()
    for rounds in 7, 8:
        (tmp_path / "experiments/mine.yaml").write_text(
            f"defaults: [ltr_ndcg, _self_]\nrounds: {rounds}"
        )
        assert plain_config(["+experiment=mine"])["rounds"] == rounds


def test_a_grid_varies_its_last_key_first():
    jobs = plain_jobs(["tree.max_depth=2,3", "rounds=4", "seed=range(2)"])
    assert [(c["tree"]["max_depth"], c["seed"]) for _, c in jobs] == [
        (2, 0),
        (2, 1),
        (3, 0),
        (3, 1),
    ]
    assert jobs[1][0] == ["tree.max_depth=2", "rounds=4", "seed=1"]


@pytest.mark.parametrize("word", ["+experiment=glob(ltr*)", "seed=interval(0,1)"])
def test_a_sweep_that_does_not_list_its_values_is_left_to_hydra(word):
    assert plain_jobs([word]) is None

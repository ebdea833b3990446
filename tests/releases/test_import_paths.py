import importlib
import pkgutil

import numpy as np
import pytest

import rankline
from stages.core.moved import MOVED, current_name
from stages.evaluation import EvaluationParams
from stages.ingest import from_arrays


@pytest.mark.parametrize(
    "old", [name for name in MOVED if name not in ("stages.node", "stages.sampling.coins")]
)
def test_each_old_name_gives_what_it_names_now(old):
    then, now = pkgutil.resolve_name(old), pkgutil.resolve_name(MOVED[old])
    if not hasattr(now, "__file__"):
        assert then is now
        return
    for name in getattr(now, "__all__", [key for key in vars(now) if not key.startswith("_")]):
        if current_name(f"{old}.{name}") == f"{MOVED[old]}.{name}":
            assert getattr(then, name) is getattr(now, name)


def test_a_program_written_for_the_first_release_imports():
    from pipelines.errors import UserError
    from pipelines.stage import effect
    from stages.backend.cpu import CpuBackend
    from stages.estimators import Ranker, load
    from stages.memory import read_train
    from stages.types import Targets

    from pipelines.config import compose
    from stages.ingest import LabelRules, label_rules
    from stages.objective import adapt_leaves

    assert (Ranker, load, UserError) == (rankline.Ranker, rankline.load, rankline.UserError)
    assert LabelRules("binary:logistic").classifies
    assert all(
        map(callable, [compose, effect, CpuBackend, label_rules, read_train, adapt_leaves, Targets])
    )


def test_a_star_import_includes_names_that_went_elsewhere():
    names = {}
    exec("from stages.export import *", names)
    assert {"export_model", "read_initial", "to_xgboost"} <= names.keys()


@pytest.mark.parametrize("name", ["stages.backend.nothing", "stages.nothing", "pipelines.nothing"])
def test_a_module_that_never_was_is_still_not_found(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(name)


def test_metrics_by_round_gives_what_the_fit_logged(cpu):
    from stages.estimators.history import metrics_by_round

    rows = np.random.default_rng(0).normal(size=(50, 2))
    pair = rows, rows[:, 0]
    fitted = rankline.Regressor(n_estimators=3, device="cpu").fit(*pair, eval_set=[pair])
    history = metrics_by_round(
        fitted.model_, from_arrays(*pair, backend=cpu), EvaluationParams(), cpu
    )
    assert [means["rmse"] for means in history] == fitted.evals_result()["validation_0"]["rmse"]

"""Gradient-boosted trees for learning to rank. Each name is loaded when it is first used."""

from typing import TYPE_CHECKING, Any

from rankline.packages import import_own

if TYPE_CHECKING:
    from pipelines.api import Run, open_run, run
    from rankline import callback
    from rankline.comparing import compare
    from rankline.estimators import Classifier, Ranker, Regressor
    from rankline.plots import plot_importance, plot_metric, plot_tree
    from stages.core.errors import UserError
    from stages.model.loaded import LoadedModel, load

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "LoadedModel",
    "Ranker",
    "Regressor",
    "Run",
    "UserError",
    "callback",
    "compare",
    "load",
    "open_run",
    "plot_importance",
    "plot_metric",
    "plot_tree",
    "run",
]

_HOMES = {
    "pipelines.api": ("Run", "open_run", "run"),
    "rankline.comparing": ("compare",),
    "rankline.estimators": ("Classifier", "Ranker", "Regressor"),
    "rankline.plots": ("plot_importance", "plot_metric", "plot_tree"),
    "stages.core.errors": ("UserError",),
    "stages.model.loaded": ("LoadedModel", "load"),
}
_FOR_XGBOOSTS = {
    **{f"XGB{kind}": kind for kind in ("Ranker", "Regressor", "Classifier")},
    **dict.fromkeys(("XGBRFRegressor", "XGBRFClassifier"), "boosting: there are no random forests"),
    **dict.fromkeys(("DMatrix", "QuantileDMatrix", "train"), "an estimator's fit, on the arrays"),
    **dict.fromkeys(("DataIter", "ExtMemQuantileDMatrix"), "run, with memory.device_limit"),
    "Booster": "load",
    "cv": "run, with pipeline=cv, or scikit-learn's cross_validate",
    "dask": "run, with cluster=dask",
    "to_graphviz": "plot_tree",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_own(module), name)
        if name == "callback":
            return import_own("rankline.callback")
        remedy = f". Use {_FOR_XGBOOSTS[name]}." if name in _FOR_XGBOOSTS else ""
        raise AttributeError(f"module 'rankline' has no attribute {name!r}{remedy}")

"""XGBoost's arguments and methods that Rankline lacks, each with the nearest thing that it has."""

from stages.core.errors import UserError

_TREES_ONLY = "Every round grows one ordinary tree for each output."
_IN_CONSTRUCTOR = "Give it to the estimator's constructor, or to set_params."
_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
    "obj": "objective",
    "custom_metric": "eval_metric",
    "feval": "eval_metric",
    "evals": "eval_set",
    "verbose_eval": "verbose",
    "silent": "verbosity",
    "ntree_limit": "iteration_range",
    "best_ntree_limit": "best_iteration",
    "gpu_id": "device",
    "predictor": "device",
    "pred_leaf": "apply(X)",
    "pred_contribs": "contributions(X)",
    "inplace_predict": "predict",
    "get_fscore": "get_score()",
    "get_xgb_params": "get_params()",
    "get_num_boosting_rounds": "n_estimators",
    "save_config": "the estimator's get_params()",
    "load_config": "the estimator's set_params()",
    "set_param": "the estimator's set_params()",
    "num_features": "len(feature_names)",
    **dict.fromkeys(("get_dump", "get_split_value_histogram"), "trees_to_dataframe()"),
    **dict.fromkeys(("dump_model", "save_raw"), "save_model(path) or export(path, format)"),
    **dict.fromkeys(("update", "boost"), "fit(..., xgb_model=model)"),
    "eval": "the estimator's score, or fit's eval_set",
    "copy": "copy.deepcopy",
    "load_model": "rankline.load",
    "get_categories": "model.schema.categories",
}
XGBOOST_ONLY = {
    **{name: f"Use {ours}." for name, ours in _ALIASES.items()},
    **dict.fromkeys(("early_stopping_rounds", "eval_metric", "callbacks"), _IN_CONSTRUCTOR),
    **dict.fromkeys(
        ("rate_drop", "one_drop", "skip_drop", "sample_type", "normalize_type", "training"),
        "There is no dart booster. To regularise, lower learning_rate or subsample.",
    ),
    **dict.fromkeys(
        ("coef_", "feature_selector", "top_k"),
        "There is no linear booster. See feature_importances_ and contributions(X).",
    ),
    **dict.fromkeys(
        ("updater", "process_type", "refresh_leaf"),
        "Trees are grown from histograms, and never refreshed or pruned afterwards. To adapt a "
        "model to new data, add trees with fit(..., xgb_model=model).",
    ),
    **dict.fromkeys(
        ("pred_interactions", "approx_contribs"), "contributions(X) gives exact SHAP values."
    ),
    **dict.fromkeys(
        ("aft_loss_distribution", "aft_loss_distribution_scale"),
        "There is no survival objective. A function can be the objective.",
    ),
    **dict.fromkeys(("attr", "attributes", "set_attr"), "Keep your own notes beside the file."),
    "strict_shape": "The result is (rows,), or (rows, outputs) for several; reshape it.",
    "use_label_encoder": "A Classifier takes any labels. Remove it.",
    "max_cached_hist_node": "Histograms are batched to fit by themselves. Remove it.",
    "disable_default_eval_metric": "Name the metrics that you want in eval_metric.",
}
_ONLY_ON_ESTIMATORS = {
    "eval_set": "Use the estimator's score, or fit's eval_set.",
    "feature_types": "The categorical features are the keys of model.schema.categories.",
    "best_score": "An estimator has it, after a fit with early stopping.",
    "reset": "A model holds no training data, so there is nothing to free.",
}
ONLY_VALUES = {
    "booster": (("gbtree",), _TREES_ONLY),
    "num_parallel_tree": ((1,), f"{_TREES_ONLY} subsample and colsample_bynode vary the trees."),
    "multi_strategy": (("one_output_per_tree",), _TREES_ONLY),
    "tree_method": (
        ("hist", "auto"),
        'Raise max_bin for finer cuts; for a GPU, set device="cuda".',
    ),
}

OTHER_OBJECTIVES = {
    "reg:linear": "Its name is now reg:squarederror.",
    "reg:squaredlogerror": "Use reg:squarederror on log1p(y).",
    "reg:gamma": "The nearest is reg:tweedie, with tweedie_variance_power close to 2.",
    "binary:logitraw": "Use binary:logistic, and predict(X, output_margin=True).",
    "binary:hinge": "The nearest is binary:logistic.",
}


class XGBoostOnlyError(UserError, TypeError):
    """An argument that only XGBoost takes."""


def no_attribute(owner: object, name: str) -> AttributeError:
    nearest = XGBOOST_ONLY.get(name) or _ONLY_ON_ESTIMATORS.get(name)
    remedy = f". {nearest}" if nearest else ""
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{remedy}")

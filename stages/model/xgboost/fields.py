"""The fields of XGBoost's document that the reader applies, or knows to leave scores alone."""

from collections.abc import Iterator
from typing import Any

_BOOSTER = "name model gbtree weight_drop"
# By the name of the object that holds them. One that is not listed, such as `attributes` or a
# group of training parameters, may hold anything.
_KNOWN = {
    "document": "learner version",
    "learner": """attributes feature_names feature_types gradient_booster learner_model_param
        objective""",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": """name lambda_rank_param lambdarank_param quantile_loss_param reg_loss_param
        poisson_regression_param pseudo_huber_param softmax_multiclass_param
        tweedie_regression_param ti+ tj-""",
    "gradient_booster": _BOOSTER,
    "gbtree": _BOOSTER,
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type values",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "trees": """base_weights categories categories_nodes categories_segments categories_sizes
        default_left id leaf_child_counts left_children loss_changes parents right_children
        split_conditions split_indices split_type sum_hessian tree_param""",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}


def unknown_fields(value: Any, name: str = "document") -> Iterator[str]:
    """The dotted path of each other field under `value`, an object called `name`."""
    if name not in _KNOWN:
        return
    known = _KNOWN[name].split()
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items():
            if key not in known:
                yield key
            yield from (f"{key}.{path}" for path in unknown_fields(inner, key))

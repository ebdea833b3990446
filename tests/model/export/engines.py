"""Scores each search engine's format by the rules in that engine's source, strict where it is."""

import math
import re
from functools import cache

import numpy as np

SPLIT_KEYS = {"nodeid", "depth", "split", "split_condition", "yes", "no", "missing", "children"}
VESPA_WORDS = {
    "choose": lambda test, yes, no: yes if test else no,
    "to_float": lambda value: float(np.float32(value)),
    "fabs": abs,
    "isNan": math.isnan,
}


def _dump_leaf(node, row, goes_left):
    while "leaf" not in node:
        assert node.keys() == SPLIT_KEYS
        left, right = node["children"]
        assert (left["nodeid"], right["nodeid"]) == (node["yes"], node["no"])
        node = left if goes_left(node, row[node["split"]]) else right
    assert node.keys() == {"nodeid", "leaf"}
    return node["leaf"]


def _lucene(trees, row, goes_left):
    total = np.float32(0)
    for tree in trees:
        total += np.float32(_dump_leaf(tree, row, goes_left))
    assert total >= 0
    return total


def opensearch(trees, row):
    def goes_left(node, value):
        if math.isnan(value):
            return node["missing"] == node["yes"]
        return np.float32(node["split_condition"]) > np.float32(value)

    return _lucene(trees, row, goes_left)


elasticsearch = opensearch


def _extracted(extractor, row):
    """What a field's script gives; test_opensearch.py holds the script itself to this."""
    value = float(row[extractor["feature_name"]])
    if "script_score" not in extractor["query"] or math.isnan(value):
        return value
    settings = extractor["query"]["script_score"]["script"]["params"]
    value = float(np.float32(value - settings["offset"]))
    if "thresholds" in settings:
        return sum(value >= threshold for threshold in settings["thresholds"])
    return max(value, 0)


def elasticsearch_builtin(model, row, extract=_extracted):
    """Features come from the extractors alone, and are compared as doubles."""
    assert model.keys() == {"inference_config", "definition"}
    extractors = model["inference_config"]["learning_to_rank"]["feature_extractors"]
    extractors = [extractor["query_extractor"] for extractor in extractors]
    extracted = {each["feature_name"]: extract(each, row) for each in extractors}
    ensemble = model["definition"]["trained_model"]["ensemble"]
    assert ensemble["aggregate_output"] == {"weighted_sum": {}}
    total = least = 0
    for tree in (each["tree"] for each in ensemble["trained_models"]):
        nodes = tree["tree_structure"]
        assert tree["target_type"] == ensemble["target_type"] == "regression"
        node = nodes[0]
        while "left_child" in node:
            assert node["decision_type"] == "lt"
            value = extracted[tree["feature_names"][node["split_feature"]]]
            goes_left = node["default_left"] if math.isnan(value) else value < node["threshold"]
            node = nodes[node["left_child" if goes_left else "right_child"]]
        total += node["leaf_value"]
        least += min(each.get("leaf_value", math.inf) for each in nodes)
    # Elasticsearch lifts a model whose lowest leaves add up to less than 0.
    return np.float32(total - min(least, 0))


def vespa_expression(text, row):
    """With plain names, the expression is Python but for a few words."""
    names = {name: float(value) for name, value in row.items()}
    return eval(_as_python(text), dict(VESPA_WORDS), names)


def vespa_global_phase(profile, text, hits):
    """The scores of one list. Only match features reach the container, where the trees run."""
    assert len(hits) <= int(re.search(r"rerank-count: (\d+)", profile)[1])
    # The optimiser drops a negated test of anything but one name.
    assert not re.search(r"!\(\S+ (?!>= )", text)
    functions = dict(re.findall(r"function (\w+)\(\) {\s+expression: (.*)", profile))
    shipped, hits = re.search(r"match-features {([^}]*)}", profile)[1].split(), [*map(dict, hits)]
    for hit in hits:
        for name in shipped:
            hit[name] = vespa_expression(functions.get(name, name), hit)
    hits = [{name: hit[name] for name in shipped} for hit in hits]

    def across_hits(expression):
        normalizer = re.compile(r"(normalize_linear|reciprocal_rank)\((\w+)(?:, (\d+))?\)")
        for kind, name, k in set(normalizer.findall(expression)):
            values = np.array([hit[name] for hit in hits], float)
            is_linear = kind == "normalize_linear"
            made = (
                _normalize_linear(values) if is_linear else _reciprocal_rank(values, int(k or 60))
            )
            for hit, value in zip(hits, made, strict=True):
                hit[f"{kind}_{name}"] = value
        return [vespa_expression(normalizer.sub(r"\1_\2", expression), hit) for hit in hits]

    for name in functions.keys() - set(shipped):
        for hit, value in zip(hits, across_hits(functions[name]), strict=True):
            hit[name] = value
    return across_hits(text)


def _reciprocal_rank(values, k):
    """Ties keep their order, NaN is minus infinity, and -0 lies under 0."""
    values = np.where(np.isnan(values), -np.inf, values)
    return 1 / (k + 1 + np.lexsort((np.signbit(values), -values)).argsort())


def _normalize_linear(values):
    """The range leaves out NaN, the largest float32 and all beyond it."""
    counted = values[np.abs(values) < float(np.finfo(np.float32).max)]
    if len(set(counted)) < 2:
        return values * 0 + 0.5
    return (values - (counted.min() + counted.max()) / 2) * (1 / np.ptp(counted)) + 0.5


@cache
def _as_python(text):
    python = text.replace("if (", "choose(").replace("!(", "not (")
    python = re.sub(r"reduce\(tensor<float>\(x\[1]\):\[(.*)], sum\)", r"to_float(\1)", python)
    return compile(f"({python})", "expression", "eval")


def solr(model, row):
    declared = {feature["name"] for feature in model["features"]}
    null_is_zero = model["params"].get("isNullSameAsZero", True)
    total = np.float32(0)
    for tree in model["params"]["trees"]:
        node = tree["root"]
        while "feature" in node:
            assert node["feature"] in declared
            value = np.float32(row[node["feature"]])
            if np.isnan(value) and not null_is_zero:
                node = node[node["missing"]]
            else:
                bound = np.float32(node["threshold"]) + np.float32(1e-6)
                node = node["left" if np.nan_to_num(value) <= bound else "right"]
        total += np.float32(tree["weight"]) * np.float32(node["value"])
    return total

"""The plugins' format, scored by a running OpenSearch.

Its plain build lacks the ranking plugin, so a script walks the trees by the plugin's rule. The JSON
reader, the float32 arithmetic and the refusal of negative scores are the server's own. It also runs
the scripts that read fields for Elasticsearch's built-in ranker, as the two share that language.
"""

import json
import math
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rankline
from tests.model.export import engines
from tests.model.export.models import assert_close, exported, predictions, small_model, stumps
from tests.model.export.servers import Client, free_ports, running

WALK = """
float total = 0;
for (def tree : params.trees) {
  def node = tree;
  while (!node.containsKey('leaf')) {
    def cell = doc[node.split];
    boolean left = cell.size() == 0
      ? node.missing == node.yes : (float) cell.value < (float) node.split_condition;
    node = node.children[left ? 0 : 1];
  }
  total += (float) node.leaf;
}
return total;
"""


@pytest.fixture(scope="module")
def server():
    if (command := shutil.which("opensearch")) is None:
        pytest.skip("needs OpenSearch, with Java, on the PATH")
    port, transport_port = free_ports()
    settings = {
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": transport_port,
        "discovery.type": "single-node",
        "cluster.routing.allocation.disk.threshold_enabled": "false",
    }
    # OpenSearch does not run as root, and pytest's folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        settings |= {"path.data": home / "data", "path.logs": home / "logs"}
        shutil.copytree(Path(command).resolve().parents[1] / "config", home / "config")
        options = home / "config" / "jvm.options"
        options.write_text(re.sub(r".*logs/.*", "", options.read_text()))
        for path in [home, *home.rglob("*")]:
            shutil.chown(path, user or os.geteuid())
        environment = {
            "OPENSEARCH_JAVA_OPTS": "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_PATH_CONF": str(home / "config"),
            "OPENSEARCH_TMPDIR": folder,
        }
        arguments = [command, *(f"-E{key}={value}" for key, value in settings.items())]
        client = Client(f"http://127.0.0.1:{port}")
        with running(arguments, environment, home, client, "_cluster/health", user):
            yield client


def scores(server, index, trees, names, rows):
    fields = {name: {"type": "float"} for name in names}
    server.request(index, {"mappings": {"properties": fields}}, "PUT")
    lines = []
    for number, row in enumerate(rows.tolist()):
        document = {name: v for name, v in zip(names, row, strict=True) if not math.isnan(v)}
        lines += [{"index": {"_id": number}}, document]
    body = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
    assert not server.request(f"{index}/_bulk?refresh=true", body)["errors"]
    script = {"source": WALK, "params": {"trees": trees}}
    query = {"script_score": {"query": {"match_all": {}}, "script": script}}
    hits = server.request(f"{index}/_search", {"query": query, "size": len(rows)})["hits"]["hits"]
    return np.float32([hit["_score"] for hit in sorted(hits, key=lambda hit: int(hit["_id"]))])


def test_scores_are_ours_plus_a_shift_that_the_server_needs(server, cpu, tmp_path):
    model, rows = small_model(cpu, gaps=True, objective="binary:logistic")
    result, check = exported(model, tmp_path, cpu, format="opensearch")
    trees, names = json.loads(Path(result.file).read_text()), check["features"]
    found = scores(server, "shifted", trees, names, np.concatenate([rows, check["rows"]]))
    expected = predictions(model, rows, cpu, margins=True) + check["shift"]
    assert_close(found, np.concatenate([expected, check["scores"]]))
    trees[-1]["leaf"] -= check["shift"]
    with pytest.raises(AssertionError, match="negative"):
        scores(server, "unshifted", trees, names, rows)


def test_each_side_of_awkward_thresholds(server, cpu, tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 60) * 10 ** rng.uniform(-5, 30, 60)
    thresholds = np.float32([0, 0.1, 1, -1, 0.5, 1e-6, 3e38, *spread])
    result, check = exported(stumps(thresholds), tmp_path, cpu, format="opensearch")
    trees = json.loads(Path(result.file).read_text())
    assert scores(server, "stumps", trees, ["x"], check["rows"]).tolist() == check["scores"]


def test_the_built_in_rankers_scripts_read_every_kind_of_field(server, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.integers(10, size=(7, 200))
    start = pd.Timestamp("2026-01-01", tz="UTC")
    columns = {
        "day": ("date", start + pd.to_timedelta(steps[0], "D")),
        "minute": ("date", start + pd.to_timedelta(steps[1], "min")),
        "born": ("date", start - pd.to_timedelta(steps[2] * 3000, "D")),
        "change": ("double", steps[3] / 10 - 0.7),
        "price": ("float", np.where(steps[4], steps[4] / 10, np.nan)),
        "seconds": ("long", 1_700_000_000 + steps[5]),
        "in_stock": ("boolean", steps[6] % 2 == 0),
    }
    X = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    model = rankline.Regressor(n_estimators=8, device="cpu").fit(X, (steps % 2).sum(axis=0))
    with pytest.warns(UserWarning, match="as date fields"):
        model.export(tmp_path / "model.json", "elasticsearch_builtin")
    body = json.loads((tmp_path / "model.json").read_text())
    X.loc[:9, "price"] = -3

    fields = {name: {"type": kind} for name, (kind, _) in columns.items()}
    server.request("fields", {"mappings": {"properties": fields}}, "PUT")
    lines = X.to_json(orient="records", lines=True, date_format="iso").splitlines()
    bulk = "".join(f'{{"index": {{"_id": {row}}}}}\n{line}\n' for row, line in enumerate(lines))
    assert not server.request("fields/_bulk?refresh=true", bulk.encode())["errors"]
    extracted = [dict.fromkeys(columns, math.nan) for _ in lines]
    extractors = body["inference_config"]["learning_to_rank"]["feature_extractors"]
    assert len(extractors) == len(columns)
    for extractor in (each["query_extractor"] for each in extractors):
        found = server.request("fields/_search", {"query": extractor["query"], "size": len(X)})
        for hit in found["hits"]["hits"]:
            extracted[int(hit["_id"])][extractor["feature_name"]] = float(np.float32(hit["_score"]))
    theirs = [
        engines.elasticsearch_builtin(body, row, lambda each, row: row[each["feature_name"]])
        for row in extracted
    ]
    shift = json.loads((tmp_path / "model.json.check.json").read_text())["shift"]
    assert_close(np.array(theirs), model.predict(X) + shift)

"""A real Solr with its ranking module, on 127.0.0.1."""

import json
import math
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

CONFIG = """<config>
  <luceneMatchVersion>LATEST</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <requestHandler name="/select" class="solr.SearchHandler"/>
  <queryParser name="ltr" class="org.apache.solr.ltr.search.LTRQParserPlugin"/>
</config>"""
SCHEMA = """<schema name="rows" version="1.6">
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="float" class="solr.FloatPointField" docValues="true" stored="false"/>
  <field name="id" type="string"/>
  <dynamicField name="column*" type="float"/>
  <uniqueKey>id</uniqueKey>
</schema>"""
_STARTING_SECONDS = 180


class Solr:
    def __init__(self, home, port):
        self._home, self._url, self._cores = home, f"http://127.0.0.1:{port}/solr", 0
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(self, path, body=None, method=None):
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self._url}/{path}", content, headers, method=method)
        try:
            with self._opener.open(request, timeout=120) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()[:2000]) from None

    def scores(self, model_file, names, rows, **feature_params):
        """Uploads the file as it is, and reranks a document a row. NaN leaves a field out."""
        core, model = self._new_core(), Path(model_file).read_bytes()
        features = [
            {
                "name": name,
                "class": "org.apache.solr.ltr.feature.FieldValueFeature",
                "params": {"field": f"column{column}", **feature_params},
            }
            for column, name in enumerate(names)
        ]
        documents = [
            {"id": str(number)} | {f"column{c}": v for c, v in enumerate(row) if not math.isnan(v)}
            for number, row in enumerate(rows.tolist())
        ]
        self.request(f"{core}/schema/feature-store", features, "PUT")
        self.request(f"{core}/schema/model-store", model, "PUT")
        self.request(f"{core}/update?commit=true", documents)
        rerank = f"{{!ltr model={json.loads(model)['name']} reRankDocs={len(rows)}}}"
        query = {"q": "*:*", "rq": rerank, "fl": "id,score", "rows": len(rows)}
        found = self.request(f"{core}/select", {"params": query})["response"]["docs"]
        by_id = {document["id"]: document["score"] for document in found}
        return np.float32([by_id[str(number)] for number in range(len(rows))])

    def _new_core(self):
        self._cores += 1
        core = f"core{self._cores}"
        conf = self._home / core / "conf"
        conf.mkdir(parents=True)
        (conf / "solrconfig.xml").write_text(CONFIG)
        (conf / "schema.xml").write_text(SCHEMA)
        self.request(f"admin/cores?action=CREATE&name={core}")
        return core


@contextmanager
def running_solr(command, home):
    port, stop_port = _free_ports()
    (home / "solr.xml").write_text("<solr><str name='modules'>ltr</str></solr>")
    environment = os.environ | {
        "SOLR_HOME": str(home),
        "SOLR_LOGS_DIR": str(home / "logs"),
        "SOLR_PID_DIR": str(home),
        "SOLR_JETTY_HOST": "127.0.0.1",
        "SOLR_HOST_BIND": "127.0.0.1",
        "STOP_PORT": str(stop_port),
    }
    # From version 10, Solr starts ZooKeeper unless it is told not to.
    version = subprocess.check_output([command, "--version"], text=True)
    alone = [] if version.split()[-1].startswith("9.") else ["--user-managed"]
    with (home / "output").open("w") as output:
        process = subprocess.Popen(
            [command, "start", "-f", "--force", "-p", str(port), *alone],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        solr, deadline = Solr(home, port), time.monotonic() + _STARTING_SECONDS
        while not _answers(solr):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (home / "output").read_text()
            time.sleep(0.3)
        yield solr
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(solr):
    with suppress(OSError, AssertionError):
        return solr.request("admin/cores")


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]

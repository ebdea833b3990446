"""A real Solr with its ranking module, on 127.0.0.1."""

import json
import math
import subprocess
from pathlib import Path

import numpy as np

from tests.model.export.servers import Client, free_ports, running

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


class Solr(Client):
    def __init__(self, home, port):
        super().__init__(f"http://127.0.0.1:{port}/solr")
        self._home, self._cores = home, 0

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


def running_solr(command, home):
    port, stop_port = free_ports()
    (home / "solr.xml").write_text("<solr><str name='modules'>ltr</str></solr>")
    environment = {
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
    arguments = [command, "start", "-f", "--force", "-p", str(port), *alone]
    return running(arguments, environment, home, Solr(home, port), "admin/cores")

"""`python -m tests.golden.write` refreshes the digests. It needs a GPU."""

import json
from pathlib import Path

from stages.core.backend import open_backend
from tests.golden.cases import CASES, digest
from tests.golden.runs import RUNS, run_digest

DIGESTS = Path(__file__).with_name("digests.json")

if __name__ == "__main__":
    gpu = open_backend("cuda")
    digests = {name: digest(case, gpu) for name, case in CASES.items()}
    runs = {name: run_digest(name, "cuda") for name in RUNS}
    record = {"device": gpu.description, "digests": digests, "runs": runs}
    DIGESTS.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")

"""Writes the folder that `mlflow.pyfunc.load_model` reads, without importing MLflow."""

import json
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stages.core.store import load_value
from stages.core.types import Cuts
from stages.model import model_digest, read_model
from stages.model.serving.signature import signature
from stages.model.serving.wheel import pinned_libraries, scoring_sources, scoring_wheel

_MODEL = "model.json"


def write_mlflow_model(
    run_folder: Path, path: Path, written: Mapping[str, Any] | None = None
) -> None:
    """Makes the folder `path`. It holds the model's JSON, and a wheel of its loader."""
    model, python = (written or {}).get(_MODEL) or read_model(run_folder), platform.python_version()
    digest = json.loads((run_folder / "summary.json").read_bytes()).get("model_digest")
    release = json.loads((run_folder / "manifest.json").read_bytes())["code"]["rankline"]
    wheel_name, wheel = scoring_wheel(release or "0")
    requirements = [*pinned_libraries(), f"./wheels/{wheel_name}"]
    cuts = load_value(run_folder / "cuts", Cuts) if (run_folder / "cuts").is_dir() else None
    flavor = {
        "loader_module": "stages.model.serving.loader",
        "data": _MODEL,
        "python_version": python,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "config": {"device": "cpu", "threads": None},
    }
    description = {
        "artifact_path": "model",
        "run_id": run_folder.name,
        "flavors": {"python_function": flavor},
        "signature": signature(model, cuts),
        "metadata": {
            "model_digest": digest or model_digest(model),
            "objective": model.task.objective,
        },
    }
    packages = [f"python={python}", "pip", {"pip": requirements}]
    documents: dict[str, dict[str, Any]] = {
        "MLmodel": description,
        "conda.yaml": {"name": "rankline", "channels": ["conda-forge"], "dependencies": packages},
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
    }
    (path / "wheels").mkdir(parents=True)
    (path / "wheels" / wheel_name).write_bytes(wheel)
    shutil.copyfile(run_folder / _MODEL, path / _MODEL)
    (path / "requirements.txt").write_text("\n".join(requirements) + "\n", encoding="utf-8")
    for name, document in documents.items():
        # JSON is YAML, and keeps a column's name text.
        (path / name).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


vars(write_mlflow_model)["prepare"] = lambda: (scoring_sources(), pinned_libraries())

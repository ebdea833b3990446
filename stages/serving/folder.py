"""Writes the folder that `mlflow.pyfunc.load_model` reads, without importing MLflow."""

import json
import platform
import shutil
from pathlib import Path
from typing import Any

from stages.model import model_digest, read_model
from stages.serving.signature import signature

_MODEL = "model.json"


def write_mlflow_model(run_folder: Path, path: Path) -> None:
    """Makes the folder `path`. It holds the model's JSON and names our loader; no code."""
    model, python = read_model(run_folder), platform.python_version()
    release = json.loads((run_folder / "manifest.json").read_bytes())["code"]["rankline"]
    requirements = [f"rankline=={release}" if release else "rankline"]
    flavor = {
        "loader_module": "stages.serving.loader",
        "data": _MODEL,
        "python_version": python,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "config": {"device": "cpu", "threads": None},
    }
    description = {
        "artifact_path": "model",
        "run_id": run_folder.name,
        "flavors": {"python_function": flavor},
        "signature": signature(model),
        "metadata": {"model_digest": model_digest(model), "objective": model.task.objective},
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
    path.mkdir(parents=True)
    shutil.copyfile(run_folder / _MODEL, path / _MODEL)
    (path / "requirements.txt").write_text("\n".join(requirements) + "\n", encoding="utf-8")
    for name, document in documents.items():
        # JSON is YAML, and keeps a column's name text.
        (path / name).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")

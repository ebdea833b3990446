"""Where a run came from: its user, its commit and its data."""

import getpass
import hashlib
import json
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag

from pipelines.records.credentials import without_credentials
from pipelines.records.tracking.keys import part_of, storable

_CONTEXTS = {"train": "training", "valid": "validation", "test": "testing"}
_CHECKOUT = Path(__file__).resolve().parents[3]
_SECONDS_PER_LOOK = 10


def source_tags(time: int) -> dict[str, str]:
    """The commit is that of the working directory's project, or else of Rankline's checkout."""
    tags = {"mlflow.source.type": "LOCAL"}
    with suppress(OSError, KeyError):
        tags["mlflow.user"] = getpass.getuser()
    moment = time // (1000 * _SECONDS_PER_LOOK)
    own = _git_tags(_CHECKOUT, moment) if (_CHECKOUT / ".git").exists() else {}
    return tags | (_git_tags(Path.cwd(), moment) or own)


def dataset_inputs(
    config: Mapping[str, Any], manifest: Mapping[str, Any], summary: Mapping[str, Any]
) -> dict[str, DatasetInput]:
    """By split. One that was held out of `data.train` names that file."""
    named, inputs = config.get("data"), {}
    if not isinstance(named, Mapping):
        return {}
    for split, context in _CONTEXTS.items():
        size, path = part_of(part_of(summary, "data", split), split, "rows"), named.get(split)
        if not (size or (path and manifest.get("inputs"))):
            continue
        given = path or named.get("train") or list((named.get("tables") or {}).values())
        source = ", ".join(given) if isinstance(given, list) else given
        name = storable(PurePath(source or _embedded(config)).name)[:200]
        name += "" if path else f" ({split})"
        if source and "://" not in source:
            folder = Path(manifest["working_directory"], Path(named.get("dir") or "").expanduser())
            source = str(folder / Path(source).expanduser())
        source = source or _embedded(config)
        content = _file_digests(manifest, path) or manifest.get("stages", {}).get(split)
        content = content or manifest.get("inputs")
        digest = hashlib.sha256(json.dumps([name, content]).encode()).hexdigest()[:8]
        profile = json.dumps({f"num_{key}": count for key, count in size.items()}) if size else None
        dataset = Dataset(name, digest, "local", json.dumps({"uri": source}), None, profile)
        inputs[split] = DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
    return inputs


def _file_digests(manifest: Mapping[str, Any], path: object) -> list[str]:
    """The digests of the files that `path` names, so that one file is always one data set."""
    if not isinstance(path, str):
        return []
    read = {file: d for files in manifest.get("inputs", {}).values() for file, d in files.items()}
    pattern = str(Path(re.sub(r"@v\d+$", "", path)).expanduser())
    return [
        digest for file, digest in sorted(read.items()) if fnmatch(f"/{file}/", f"*/{pattern}/*")
    ]


def _embedded(config: Mapping[str, Any]) -> str:
    return f"embedded {config.get('example') or 'data'}"


@lru_cache(maxsize=4)
def _git_tags(folder: Path, moment: int) -> dict[str, str]:
    """`moment` lets the jobs of a sweep share one answer, and a later run see a new commit."""

    def git(*words: str) -> list[str]:
        with suppress(OSError, subprocess.CalledProcessError):
            asked = ["git", *words]
            return subprocess.check_output(
                asked, cwd=folder, stdin=subprocess.DEVNULL, encoding="utf-8", errors="replace"
            ).split()
        return []

    if not (head := git("rev-parse", "HEAD", "--abbrev-ref", "HEAD")):
        return {}
    found = [*head, *without_credentials(git("remote", "get-url", "origin"))]
    keys = (f"mlflow.source.git.{key}" for key in ("commit", "branch", "repoURL"))
    return dict(zip(keys, found, strict=False))

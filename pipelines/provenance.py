"""Which code and libraries a run used."""

import platform
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from pipelines.cache.code import Code
from pipelines.content import json_digest

_CHECKOUT = Path(__file__).resolve().parents[1]
_PLUMBING = ("hydra", "mlflow")


def code_versions(used: Iterable[Code]) -> dict[str, Any]:
    """A digest of each source file that the graph reaches, and one for each top-level package."""
    files = dict(sorted({file for code in used for file in code.files.items()}))
    packages: dict[str, list[tuple[str, str]]] = {}
    for name, digest in files.items():
        packages.setdefault(name.partition("/")[0].removesuffix(".py"), []).append((name, digest))
    try:
        release = metadata.version("rankline")
    except metadata.PackageNotFoundError:
        release = None
    return {
        "rankline": release,
        "git_commit": _git_commit(),
        "digests": {package: json_digest(named) for package, named in packages.items()},
        "files": files,
    }


def library_versions(used: Iterable[Code]) -> dict[str, str]:
    versions = {name: sys.modules[name].__version__ for name in _PLUMBING if sys.modules.get(name)}
    for code in used:
        versions |= code.libraries
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def _git_commit() -> str | None:
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=_CHECKOUT, capture_output=True)
    except OSError:
        return None
    return asked.stdout.decode().strip() if asked.returncode == 0 else None

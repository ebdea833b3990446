"""Which code and libraries a run used, and how to record its settings without secrets."""

import hashlib
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parents[1]
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh")
_LIBRARIES = ("numpy", "numba", "llvmlite", "cupy", "polars", "sklearn", "hydra", "mlflow")
_USER_INFO = re.compile(r"(?<=://)\S*@")
_QUERY_VALUE = re.compile(r"([?&;][\w.-]+=)[^&;\s]*")


def code_versions(modules: Iterable[str]) -> dict[str, Any]:
    """Identifies the engine and the top-level packages that hold `modules`."""
    packages = sorted({module.partition(".")[0] for module in (__name__, *modules)})
    try:
        release = metadata.version("rankline")
    except metadata.PackageNotFoundError:
        release = None
    return {
        "rankline": release,
        "git_commit": _git_commit(),
        "digests": {package: _source_digest(package) for package in packages},
    }


def library_versions() -> dict[str, str]:
    """Only the libraries that have been imported, since no other can have shaped a result."""
    loaded = [name for name in _LIBRARIES if hasattr(sys.modules.get(name), "__version__")]
    versions = {name: sys.modules[name].__version__ for name in loaded}
    return {"python": platform.python_version(), **versions}


def without_credentials(value: Any) -> Any:
    """`value` with the user, password and query values of every URI in it masked."""
    if isinstance(value, Mapping):
        return {key: without_credentials(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_credentials(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _QUERY_VALUE.sub(r"\1***", _USER_INFO.sub("***@", value))
    return value


def _source_digest(package: str) -> str:
    module = sys.modules[package]
    files = {
        path.relative_to(folder).as_posix(): path
        for folder in getattr(module, "__path__", ())
        for path in Path(folder).rglob("*")
        if path.suffix in _SOURCE_SUFFIXES
    }
    if not files and (source := getattr(module, "__file__", None)):
        files = {package: Path(source)}
    hasher = hashlib.sha256()
    for name in sorted(files):
        hasher.update(name.encode() + hashlib.sha256(files[name].read_bytes()).digest())
    return hasher.hexdigest()


def _git_commit() -> str | None:
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=_CHECKOUT, capture_output=True)
    except OSError:
        return None
    return asked.stdout.decode().strip() if asked.returncode == 0 else None

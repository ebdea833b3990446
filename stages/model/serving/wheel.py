"""Packs the code that scores a model as a wheel, so that MLflow can install it anywhere."""

import base64
import hashlib
import io
import zipfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from stages.core.machine import machine_cache
from stages.core.store import staged

_NAME = "rankline_scoring"
_STAGES = Path(__file__).resolve().parents[2]
_UNNEEDED = ("analysis", "cluster")
_SUFFIXES = (".py", ".toml", ".cu", ".cuh")
# By each requirement, the distributions that may provide it here.
_LIBRARIES = {
    "mlflow": ("mlflow", "mlflow-skinny"),
    "backports.zstd": ("backports.zstd",),
    "numba": ("numba",),
    "numpy": ("numpy",),
    "polars": ("polars",),
}


@cache
def pinned_libraries() -> list[str]:
    """At the versions that trained the model."""
    pins = {}
    for requirement, distributions in _LIBRARIES.items():
        for distribution in distributions:
            with suppress(metadata.PackageNotFoundError):
                pins[requirement] = f"{requirement}=={metadata.version(distribution)}"
                break
    return list(({"mlflow": "mlflow"} | pins).values())


@cache
def scoring_sources() -> tuple[dict[str, bytes], str]:
    """The files by name, and their digest."""
    sources = {
        path.relative_to(_STAGES.parent).as_posix(): path.read_bytes()
        for top in sorted(_STAGES.iterdir())
        if top.name not in _UNNEEDED
        for path in (sorted(top.rglob("*")) if top.is_dir() else [top])
        if path.suffix in _SUFFIXES
    }
    digest = hashlib.sha256(b"\0".join(n.encode() + b"\0" + text for n, text in sources.items()))
    return sources, digest.hexdigest()


@cache
def scoring_wheel(release: str) -> tuple[str, bytes]:
    """Its file name and bytes. MLflow reuses an environment by that name, so it holds a digest."""
    sources, digest = scoring_sources()
    version = f"{release.partition('+')[0]}+h{digest[:12]}"
    kept = machine_cache() / "wheels" / f"{_NAME}-{version}-py3-none-any.whl"
    with suppress(OSError):
        return kept.name, kept.read_bytes()
    wheel = _packed(sources, version)
    with suppress(OSError), staged(kept) as draft:
        draft.write_bytes(wheel)
    return kept.name, wheel


def _packed(sources: dict[str, bytes], version: str) -> bytes:
    info = f"{_NAME}-{version}.dist-info"
    files = sources | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    lines = [f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()

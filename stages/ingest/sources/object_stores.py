"""Copies objects from S3, Google Cloud Storage and Azure to this machine, byte for byte.

The copies are then files like any other, to the readers and to the cache's keys. They keep one
path from run to run, and the last process that used any deletes them all as it ends.
"""

import atexit
import filecmp
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.core.machine import machine_cache
from stages.ingest.parallel import parallel_map

_URL = re.compile(r"(s3a?|gc?s|az|azure|adl|abfss?)://", re.I)
_CREDENTIALS = re.compile(r"^\w+://[^/]*@|\?[\w.-]+=")
_DOWNLOADS = 8


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def local_path(url: str) -> Path:
    scheme, _, rest = url.partition("://")
    if ".." in rest.split("/"):
        raise UserError(f"{url} has .. in its path. Name the object without it.")
    return machine_cache().joinpath("objects", scheme, *rest.split("/"))


def url_of(copy: Path) -> str:
    scheme, *rest = copy.relative_to(machine_cache() / "objects").parts
    return f"{scheme}://{'/'.join(rest)}"


def listing(prefix: str, key: str) -> list[str]:
    """The objects under a prefix, by their names below it. Empty if listing is forbidden."""
    with _bucket(prefix, key) as (store, path), suppress(*_absent_or_forbidden()):
        found = (item for page in store.list(path or None) for item in page if item["size"])
        return [item["path"][len(path) :].lstrip("/") for item in found]
    return []


def mirror(location: str, key: str, sides: tuple[str, ...]) -> list[Path]:
    """Copies of the object, or of those that a prefix or glob covers, with their side files."""
    parts = location.rstrip("/").split("/")
    root = "/".join(takewhile(lambda part: not glob.has_magic(part), parts))
    pattern, names = "/".join(parts)[len(root) + 1 :], listing(root, key)
    if not names and not pattern:
        for url in {root, root.rpartition(".")[0] or root}:
            for side in sides:
                fetch(url + side, key, is_optional=True)
        return [fetch(root, key)]
    wanted = [
        f"{root}/{name}"
        for name in names
        if not re.search(r"(^|/)[._]", name) and (name.endswith(sides) or _fits(name, pattern))
    ]
    for gone in {*local_path(root).rglob("*")} - {local_path(f"{root}/{name}") for name in names}:
        if gone.is_file() and not gone.parent.name.startswith("."):
            gone.unlink(missing_ok=True)
    return list(parallel_map(lambda url: fetch(url, key), wanted, _DOWNLOADS))


def _fits(name: str, pattern: str) -> bool:
    """As in a local glob, only ** reaches across folders."""
    if "**" in pattern:
        return fnmatchcase(name, pattern.replace("**/", "*"))
    return not pattern or (name.count("/") == pattern.count("/") and fnmatchcase(name, pattern))


def fetch(url: str, key: str, is_optional: bool = False) -> Path:
    """A copy that holds the same is left untouched, since another run may be reading it."""
    copy = local_path(url)
    with _bucket(url, key) as (store, path):
        _share_folder(machine_cache() / "objects")
        try:
            chunks = store.get(path)
        except _absent_or_forbidden():
            if copy.is_file():
                copy.unlink()
            if is_optional:
                return copy
            raise
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=copy.parent) as folder:
            with (draft := Path(folder, "copy")).open("wb") as file:
                file.writelines(chunks)
            if not (copy.is_file() and filecmp.cmp(draft, copy, shallow=False)):
                os.replace(draft, copy)
    return copy


def _absent_or_forbidden() -> tuple[type[Exception], ...]:
    """S3 answers 403 for an absent object to those who may not list its bucket."""
    from obstore.exceptions import PermissionDeniedError

    return FileNotFoundError, PermissionDeniedError


@cache
def _share_folder(folder: Path) -> None:
    import fcntl

    def leave() -> None:
        with lock, suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = folder.with_suffix(".lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_SH)
    folder.mkdir(0o700, exist_ok=True)
    atexit.register(leave)


@contextmanager
def _bucket(url: str, key: str) -> Iterator[tuple[Any, str]]:
    """The store and the path in it. Its errors can quote keys, so only their codes are shown."""
    from obstore.exceptions import BaseError

    if _CREDENTIALS.search(url):
        raise UserError(
            f"{key}: write the URL as SCHEME://BUCKET/PATH, and give credentials in the "
            "environment, such as AWS_ACCESS_KEY_ID, so that no record holds them."
        )
    scheme, _, bucket, *path = url.rstrip("/").split("/")
    bucket = f"{scheme.lower().replace('gcs', 'gs')}//{bucket}"
    try:
        yield _store(bucket, *os.environ.items()), "/".join(path)
    except (BaseError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(
                f"{key}: {url} cannot be copied to {machine_cache()}: {error.strerror}. Set "
                "XDG_CACHE_HOME to a folder with room."
            ) from None
        if isinstance(error, FileNotFoundError):
            raise UserError(f"{key}: there is no object at {url}.") from None
        said = re.findall(r"(?<=status code: )\d+ [A-Za-z ]+|(?<=<Code>)\w+", str(error))
        raise UserError(
            f"{key}: {url} cannot be fetched ({', '.join(dict.fromkeys(said)) or 'no answer'}). "
            "Check the endpoint, region and credentials in the environment, such as "
            "AWS_ENDPOINT_URL."
        ) from None


@cache
def _store(bucket: str, *environment: object) -> Any:
    """One for each state of the environment, from which it takes its endpoint and credentials."""
    from obstore.store import from_url

    return from_url(bucket, client_options={"allow_http": True, "timeout": "1d"})

"""Copies objects from S3, Google Cloud Storage and Azure to this machine, through Polars.

The copies are then files like any other, to the readers and to the cache's keys. Polars gives an
object's rows or lines and not its bytes, so a copy is written anew, the same way every time.
"""

import filecmp
import glob
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from stages.core.errors import UserError
from stages.core.machine import machine_cache
from stages.ingest.parallel import parallel_map

_URL = re.compile(r"(s3a?|gc?s|az|azure|adl|abfss?)://", re.I)
_CREDENTIALS = re.compile(r"^\w+://[^/]*@|\?[\w.-]+=")
_GROUP_ROWS = 1 << 17
_DOWNLOADS = 8
_FETCHED: dict[str, tuple[float, dict[Path, str]]] = {}


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def fetched(
    location: str, key: str, since: float, copy: Callable[[str], Path | None]
) -> tuple[Path, dict[Path, str]]:
    """A local folder, and the URL of each copy. Copies made after the time `since` are reused."""
    if _CREDENTIALS.search(location):
        raise UserError(
            f"{key}: write the URL as SCHEME://BUCKET/PATH, and give credentials in the "
            "environment, such as AWS_ACCESS_KEY_ID, so that no record holds them."
        )
    root = local_path(location)
    while glob.has_magic(str(root.relative_to(_folder()))):
        root = root.parent
    if location not in _FETCHED or _FETCHED[location][0] < since:
        began = time.monotonic()
        with _explained(key, location):
            urls = [
                url
                for url in _listed(location)
                if not any(
                    p.startswith((".", "_")) for p in local_path(url).parts[len(root.parts) :]
                )
            ]
        found = parallel_map(lambda url: _copied(url, key, copy), urls, _DOWNLOADS)
        _FETCHED[location] = began, {p: url for url, p in zip(urls, found, strict=True) if p}
    copies = _FETCHED[location][1]
    return (root.parent if location in copies.values() else root), copies


def local_path(url: str) -> Path:
    scheme, _, rest = url.partition("://")
    parts = PurePosixPath(rest.lstrip("/")).parts
    if ".." in parts:
        raise UserError(f"{url} has .. in its path. Name the object without it.")
    return _folder().joinpath(scheme, *parts)


def save_copy(url: str, path: Path, form: str) -> None:
    """Leaves `path` untouched if it holds the same, so that another run may be reading it."""
    import polars as pl

    _folder().mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, "copy")
        if form == "parquet":
            table = pl.scan_parquet(url, glob=False, hive_partitioning=False)
            table.sink_parquet(draft, compression="lz4", row_group_size=_GROUP_ROWS)
        elif form == "arrow":
            table = pl.scan_ipc(url, glob=False, hive_partitioning=False)
            table.sink_ipc(
                draft, compat_level=pl.CompatLevel.oldest(), record_batch_size=_GROUP_ROWS
            )
        else:
            lines = pl.scan_lines(url, glob=False)
            lines.sink_csv(draft, include_header=False, quote_style="never")
        if not (path.is_file() and filecmp.cmp(draft, path, shallow=False)):
            os.replace(draft, path)


def save_copy_if_present(url: str, path: Path) -> bool:
    try:
        save_copy(url, path, "text")
    except OSError as error:
        # S3 answers 403 for an absent object to those who may not list the bucket.
        if not isinstance(error, FileNotFoundError) and "403 Forbidden" not in str(error):
            raise
        return False
    return True


def _folder() -> Path:
    return machine_cache() / "objects"


def _listed(location: str) -> list[str]:
    """The objects that match a glob or lie under a prefix, or else the one that is named."""
    import polars as pl

    def matches(pattern: str) -> list[str]:
        # The plan has the names. A query for them would download every object.
        plan: Any = pl.scan_lines(pattern)._ldf
        return list(getattr(plan.visit().view_current_node(), "paths", ()))

    if glob.has_magic(location):
        return matches(location)
    # One object can be read by those who may not list its bucket.
    with suppress(OSError):
        if found := matches(f"{location.rstrip('/')}/**/*"):
            return found
    return [location]


def _copied(url: str, key: str, copy: Callable[[str], Path | None]) -> Path | None:
    with _explained(key, url):
        return copy(url)


@contextmanager
def _explained(key: str, url: str) -> Iterator[None]:
    """A server's answer can quote keys and tokens, so only its status and code are passed on."""
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(
                f"{key}: {url} cannot be copied to {_folder()}: {error.strerror}. Set "
                "XDG_CACHE_HOME to a folder with room."
            ) from None
        if isinstance(error, FileNotFoundError):
            raise UserError(f"{key}: there is no object at {url}.") from None
        if isinstance(error, OSError) or "object-store" in str(error):
            said = re.findall(r"(?<=status code: )\d+ [A-Za-z ]+|(?<=<Code>)\w+", str(error))
            raise UserError(
                f"{key}: {url} cannot be fetched ({', '.join(said) or 'no answer'}). Check the "
                "endpoint, region and credentials in the environment, such as AWS_ENDPOINT_URL."
            ) from None
        raise UserError(
            f"{key}: {url} cannot be read ({str(error).splitlines()[0]}). An object must be "
            "Parquet, an Arrow file or UTF-8 text; set data.format if its name does not say which."
        ) from None

"""Finds texts that differ only in letter case, spacing, a final stop or Unicode's form."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from stages.ingest.spelling import listed

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


def lookalikes(texts: Sequence[str]) -> list[list[str]]:
    """Each set of them among the distinct `texts`."""
    # As one string, since there can be millions of queries.
    written = "\0".join(["", *texts, ""])
    plain = unicodedata.normalize("NFKC", written).casefold()
    plain = " ".join((plain if plain.isascii() else _INVISIBLE.sub("", plain)).split())
    plain = plain.replace(" \0", "\0").replace("\0 ", "\0").replace(".\0", "\0")
    keys = [] if plain == written else plain.split("\0")[1:-1]
    if len(keys) != len(texts) or len(set(keys)) == len(keys):
        return []
    spellings: dict[str, list[str]] = {}
    for key, text in zip(keys, texts, strict=True):
        spellings.setdefault(key, []).append(text)
    return [alike for alike in spellings.values() if len(alike) > 1]


def split_query_warnings(ids: np.ndarray | None, source: str) -> list[str]:
    if ids is None or ids.dtype.kind in "iuf" or not (found := lookalikes(ids.tolist())):
        return []
    more = f", and {len(found) - 1:,} more such sets" if len(found) > 1 else ""
    return [
        f"{source} has query ids that look alike and are kept apart: {listed(found[0])}{more}. "
        "If they are one query, spell them the same."
    ]

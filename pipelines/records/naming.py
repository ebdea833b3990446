"""Names a run by what sets it apart, briefly enough for a column of MLflow's table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

# Where and how a run is made, which changes no result.
_CIRCUMSTANCES = re.compile(
    r"(home|summary|output|device|threads|eager|promote|cluster|(tracking|cache|cluster|hydra)\W.*)"
)
_ID = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{24}\b")
_SEVERAL = re.compile(r"^[^\[{'\"]*[,(]|[\]}'\"],[\[{'\"]")
_OFTEN_SHARED = ("experiment", "data.train", "data.valid", "data.test", "data.dir")
_CHOICES = ("pipeline", "experiment")
# Runs differ less often in their data and how they are judged than in their models.
_LAST = ("data.", "evaluation.", "compare.", "metrics")


def settings_in(words: Sequence[str]) -> dict[str, str]:
    """Of a command's `key=value` words, those that can change a result."""
    split = (word.lstrip("+").partition("=") for word in words)
    return {key: value for key, _, value in split if not _CIRCUMSTANCES.fullmatch(key)}


def run_name(words: Sequence[str]) -> str:
    """The files and the experiment, which runs often share, name one that has nothing else."""
    settings = settings_in(words)
    own = {key: value for key, value in settings.items() if key not in _OFTEN_SHARED}
    if own.keys() - {"pipeline"}:
        return short_name(own)
    plain = (settings.get(key) for key in ("pipeline", "experiment", "data.train"))
    return " ".join(map(_short_value, filter(None, plain)))


def short_name(settings: Mapping[str, str]) -> str:
    """Such as `depth=8 seed=1`."""
    short = {key: _short_key(key) for key in settings}
    uses, parts = Counter(short.values()), []
    for key in sorted(settings, key=lambda key: (key != "pipeline", key.startswith(_LAST))):
        label, value = short[key] if uses[short[key]] == 1 else key, _short_value(settings[key])
        parts.append(value if key in _CHOICES else f"{label}={value}")
    return " ".join(parts)


def sweep_name(words: Sequence[str]) -> str:
    """Such as `sweep depth seed`."""
    settings = settings_in(words)
    swept = [_short_key(key) for key, value in settings.items() if _SEVERAL.search(value)]
    return " ".join(["sweep", *(swept or [run_name(words)])]).strip()


def _short_key(key: str) -> str:
    return key.removesuffix(".name").rpartition(".")[2].removeprefix("max_")


def _short_value(value: str) -> str:
    value = _ID.sub(r"\1", value.strip("'\""))
    is_path = "/" in value and not re.search(r"[,\[<*]|:/", value)
    return PurePath(value).name if is_path else value

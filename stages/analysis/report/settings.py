"""Lists the settings that a run's pipeline read."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from stages.analysis.report.comparison import setting_text
from stages.analysis.report.layout import hint
from stages.analysis.report.markup import Markup, table, tag
from stages.core.names import flattened
from stages.core.params import source_keys

_MAIN = (
    *("model", "baseline", "init_model", "data.train", "data.valid", "data.test"),
    *("objective.*", "metrics", "rounds", "early_stopping_rounds", "seed", "tree.*", "sampling.*"),
    *("cuts.*", "cv.*", "tune.trials", "tune.seconds"),
)


def settings_lists(config: Mapping[str, Any], command: Sequence[str]) -> list[str]:
    """Those that have a value: the command's own, then those that shape a model, then the rest."""
    read = {"seed", *_keys_read(config.get("pipeline"))}
    settings = flattened({key: value for key, value in config.items() if key in read})
    settings = {key: value for key, value in settings.items() if value not in (None, [], "")}
    given = {word.lstrip("+").partition("=")[0] for word in command} & settings.keys()
    main = [key for key in settings if key in given]
    main += [key for pattern in _MAIN for key in settings if fnmatchcase(key, pattern)]

    def listed(keys: Sequence[str]) -> Markup:
        rows = ([tag("b", k) if k in given else k, setting_text(settings[k])] for k in keys)
        return table([], rows, is_text=True)

    parts: list[str] = [hint("The command set those in bold.")] if given else []
    parts.append(listed([*dict.fromkeys(main)]))
    if rest := [key for key in settings if key not in main]:
        parts.append(tag("details", tag("summary", f"{len(rest)} more"), listed(rest)))
    return parts


def _keys_read(spec: Any) -> Iterator[str]:
    for key, value in spec.items() if isinstance(spec, Mapping) else ():
        yield from source_keys(value) if key in ("params", "repeat") else _keys_read(value)

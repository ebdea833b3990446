"""The settings in which two runs differ."""

from collections.abc import Iterator
from typing import Any, get_type_hints

from stages.core.errors import UserError
from stages.core.names import import_function
from stages.core.params import REQUIRED, config_keys, source_keys
from stages.core.stored_config import EARLIER_DEFAULTS

Changes = dict[str, dict[str, Any]]

# Keys that say where a run is recorded, which cannot explain a difference.
_BOOKKEEPING = ("home", "summary", "tracking", "cache", "checkpoint", "sweep")
# These decide only whether a run is refused, or what becomes of its model.
_JUDGING = {"baseline", "compare", "promote"}
_OUR_STAGES = "stages."


def chosen_changes(ours: dict[str, Any], theirs: dict[str, Any]) -> Changes | None:
    """By dotted key, the model's and the baseline's value. None unless both are runs.

    Leaves out what a new release brings by itself: its wiring, its defaults and its new keys.
    """
    if not ours or not theirs:
        return None
    changes = {
        key: {"model": ours.get(key), "baseline": theirs.get(key)}
        for key in sorted(ours.keys() | theirs.keys())
        if ours.get(key) != theirs.get(key) and key.partition(".")[0] not in _BOOKKEEPING
    }
    both = [*ours.items(), *theirs.items()]
    own_nodes = tuple(
        key.removesuffix("stage")
        for key, value in both
        if key.startswith("pipeline.") and key.endswith(".stage")
        if value and not str(value).startswith(_OUR_STAGES)
    )
    defaults = dict([*_defaults(ours), *_defaults(theirs)])
    is_one_release = not defaults.keys() & (ours.keys() ^ theirs.keys())

    def is_chosen(key: str) -> bool:
        section, is_shared = key.partition(".")[0], key in ours and key in theirs
        if section == "pipeline":
            is_swap = is_shared and is_one_release and key.endswith(".stage")
            return is_swap or key == "pipeline.name" or key.startswith(own_nodes)
        if section in _JUDGING:
            return False
        if key in EARLIER_DEFAULTS and not is_one_release:
            usual = EARLIER_DEFAULTS[key], defaults.get(key)
            return any(side.get(key, usual[0]) not in usual for side in (ours, theirs))
        return is_shared or (key in defaults and (ours | theirs)[key] != defaults[key])

    return {key: pair for key, pair in changes.items() if is_chosen(key)}


def _defaults(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Of the keys that a run's stages read. A user's own stage is not imported to learn its own."""
    for key, stage in settings.items():
        sources = source_keys(settings.get(f"{key.removesuffix('.stage')}.params"))
        if not (key.startswith("pipeline.") and key.endswith(".stage") and sources):
            continue
        if not str(stage).startswith(_OUR_STAGES):
            yield from ((own, REQUIRED) for own in sources if own in settings)
            continue
        try:
            params = get_type_hints(import_function(key, stage))["params"]
        except (UserError, KeyError):
            continue  # The run is of another release.
        for name, setting in config_keys(params, sources).items():
            default = setting.default
            yield name, list(default) if isinstance(default, tuple) else default

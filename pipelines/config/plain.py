"""Composes the usual command without Hydra's composition, which takes half a second a config.

The usual command chooses groups, such as an experiment, and gives values to keys. Hydra composes
each choice of groups once on a machine, and the values are set in a copy of that.
"""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from pipelines.config.defaults import default_config
from pipelines.config.sources import (
    CONF,
    bundled_settings,
    experiment_files,
    hydra_compose,
    read_experiment,
)
from pipelines.config.words import read_word
from stages.core.machine import remembered

_GROUPS = ("+experiment", "pipeline", "cluster")


def plain_config(words: Sequence[str]) -> dict[str, Any] | None:
    """What Hydra would compose from `words`, or None if they need more of Hydra."""
    jobs = plain_jobs(words, is_sweep=False)
    return jobs[0][1] if jobs else None


def plain_jobs(
    words: Sequence[str], is_sweep: bool = True
) -> list[tuple[list[str], dict[str, Any]]] | None:
    """Each job of a grid, as its words and its config, in the order of Hydra's own sweeper."""
    options = {}
    for word in (read_word(text, is_sweep) for text in words):
        if word is None or (word.key in _GROUPS and word.key in options):
            return None
        options[word.key] = word.choices
    jobs, sources = [], _sources()
    for chosen in product(*options.values()):
        job = dict(zip(options, chosen, strict=True))
        config = json.loads(_composed(tuple(job[key][0] for key in job if key in _GROUPS), sources))
        if config is None or not all(_set(config, k, job[k][1]) for k in job if k not in _GROUPS):
            return None
        jobs.append(([spelt for spelt, _ in chosen], config))
    return jobs


def _set(config: dict[str, Any], key: str, value: Any) -> bool:
    """False unless `value` replaces one value that is there."""
    *sections, name = key.split(".")
    level: Any = config
    for section in sections:
        level = level.get(section) if isinstance(level, dict) else None
    if not (isinstance(level, dict) and name in level) or isinstance(level[name], dict):
        return False
    level[name] = copy.deepcopy(value)
    return not isinstance(level[name], dict)


def _sources() -> bytes:
    files = [*sorted(CONF.rglob("*.yaml")), *experiment_files().values()]
    named = [f"{file.name} {file.stat().st_size} ".encode() + file.read_bytes() for file in files]
    return b"".join([*named, _defaults()])


@cache
def _defaults() -> bytes:
    spec = find_spec("hydra")
    hydra_installed = spec and Path(str(spec.origin)).stat().st_mtime_ns
    own = Path(__file__).read_text(encoding="utf-8")
    return json.dumps([default_config(bundled_settings()), hydra_installed, own]).encode()


@cache
def _composed(choices: tuple[str, ...], sources: bytes) -> str:
    """Hydra's config for these groups as JSON, from which each job takes its own copy."""

    def compose() -> dict[str, Any] | None:
        chosen = [word.partition("=")[2] for word in choices if word.startswith("+experiment=")]
        if any(map(_is_elsewhere, choices)) or any(map(_needs_hydra, _with_their_defaults(chosen))):
            return None
        from omegaconf import OmegaConf

        config: Any = OmegaConf.to_container(hydra_compose(choices))
        # JSON would turn keys that are numbers into text, and refuse some values.
        return config if json.loads(json.dumps(config, default=str)) == config else None

    return json.dumps(remembered(json.dumps(choices).encode() + sources, compose))


def _is_elsewhere(choice: str) -> bool:
    """Hydra may find it on a search path or in its store, where an edit would go unnoticed."""
    group, _, name = choice.partition("=")
    return group != "+experiment" and not (CONF / group / f"{name}.yaml").is_file()


def _with_their_defaults(
    names: Iterable[Any], seen: tuple[Any, ...] = ()
) -> Iterator[dict[str, Any] | None]:
    """Each experiment's file, or None for an entry of `defaults` that is not simply another one."""
    for name in names:
        if not isinstance(name, str) or name in seen or name not in experiment_files():
            yield None
            continue
        content = read_experiment(experiment_files()[name])
        yield content
        listed = content.get("defaults", [])
        yield from _with_their_defaults(
            [n for n in listed if n != "_self_"] if isinstance(listed, list) else [None],
            (*seen, name),
        )


def _needs_hydra(content: dict[str, Any] | None) -> bool:
    return content is None or "hydra" in content or "${" in str(content)

"""What Hydra composes from: conf/, the stages' defaults and the experiment files.

Hydra and OmegaConf are imported where they are used, since the usual command needs neither.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from yaml import CSafeLoader, YAMLError, load

from pipelines.config.defaults import declared_settings, default_config
from pipelines.records.credentials import through_environment
from stages.core.errors import UserError
from stages.core.names import mapping_at
from stages.core.params import Setting

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ and experiments/ inside this package; a checkout has them beside it.
_BUNDLE = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _BUNDLE / "conf"
HYDRA_VERSION = "1.3"

MUST_BE_SET = "<must be set>"


@cache
def bundled_settings() -> dict[str, Setting]:
    return declared_settings(
        map(bundled_file, [CONF / "training.yaml", *sorted((CONF / "pipeline").glob("*.yaml"))])
    )


def register_configs() -> None:
    """Tells Hydra of the stages' defaults, the bundled experiments and those in ./experiments."""
    from hydra.core.config_store import ConfigStore
    from hydra.core.plugins import Plugins

    store = ConfigStore.instance()
    # Where Hydra's Optuna plugin is installed, its schemas would bind our files of their names.
    Plugins.instance()
    for name in ("optuna.yaml", "sampler"):
        store.repo["hydra"]["sweeper"].pop(name, None)
    store.store("stage_defaults", default_config(bundled_settings()))
    store.repo.pop("experiment", None)
    for name, path in experiment_files().items():
        store.store(name, read_experiment(path), group="experiment", package="_global_")


def experiment_files() -> dict[str, Path]:
    """The bundled experiments' files by name, and those in ./experiments, which prevail."""
    folders = _BUNDLE / "experiments", Path("experiments").resolve()
    return {
        path.stem: path
        for folder in folders
        for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
    }


def hydra_compose(words: Sequence[str]) -> Any:
    import hydra

    register_configs()
    with hydra.initialize_config_dir(str(CONF), version_base=HYDRA_VERSION):
        return hydra.compose("config", list(words))


@cache
def bundled_file(path: Path) -> dict[str, Any]:
    """Many times faster than OmegaConf, and enough to learn a file's keys and names."""
    return load(path.read_bytes(), CSafeLoader)


def read_experiment(path: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        content = OmegaConf.to_container(OmegaConf.load(path))
    except (YAMLError, OmegaConfBaseException, UnicodeDecodeError, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    return _for_hydra(dict(mapping_at(str(path), content)))


def _for_hydra(tree: Any) -> Any:
    """Hides credentials, and respells ???, which a merge would replace with the key's default."""
    if isinstance(tree, dict):
        return {key: _for_hydra(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_for_hydra, tree))
    if tree == "???":
        return MUST_BE_SET
    return through_environment(tree) if isinstance(tree, str) else tree

"""Hydra at the edge: from the command's words to the plain dict that the engine runs."""

from pipelines.config.composing import (
    compose,
    explained_errors,
    override_values,
    resolve,
    unread_warnings,
)
from pipelines.config.plain import plain_config, plain_jobs
from pipelines.config.sources import (
    CONF,
    HYDRA_VERSION,
    bundled_file,
    bundled_settings,
    register_configs,
)

__all__ = [
    "CONF",
    "HYDRA_VERSION",
    "bundled_file",
    "bundled_settings",
    "compose",
    "explained_errors",
    "override_values",
    "plain_config",
    "plain_jobs",
    "register_configs",
    "resolve",
    "unread_warnings",
]

"""Finds a growth policy by the name of its file."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

_PACKAGE = "stages.growth.policies"
_FILES = pkgutil.iter_modules([str(Path(__file__).with_name("policies"))])
POLICIES = tuple(file.name for file in _FILES if not file.name.endswith("_cpu"))


def policy_named(name: str) -> Any:
    return importlib.import_module(f"{_PACKAGE}.{name}").Policy

"""A model as Python code uses it: in a notebook, behind an estimator, or in a service."""

from stages.model.loaded.model import LoadedModel, load
from stages.model.loaded.reading import check_codes_are_plain

__all__ = ["LoadedModel", "check_codes_are_plain", "load"]

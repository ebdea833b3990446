"""A trained model: putting it together, its digest, its file, and what its margins mean.

Scoring, explaining, export and serving are folders within it, imported by their own names.
"""

from stages.model.assembly import assemble
from stages.model.digest import model_digest
from stages.model.file import load_model, read_model, save_model
from stages.model.forest import join_trees, scoring_forest
from stages.model.link import apply_link, link_of, output_names
from stages.model.stored import ModelParams, stored_model

__all__ = [
    "ModelParams",
    "apply_link",
    "assemble",
    "join_trees",
    "link_of",
    "load_model",
    "model_digest",
    "output_names",
    "read_model",
    "save_model",
    "scoring_forest",
    "stored_model",
]

"""A trained model: putting it together, its digest, its file, and what its margins mean.

`stages.model.loaded` builds on scoring and explaining, so it is imported by its own name.
"""

from stages.model.assembly import assemble
from stages.model.digest import model_digest
from stages.model.file import load_model, read_model, save_model
from stages.model.forest import join_trees, scoring_forest
from stages.model.link import apply_link, link_of

__all__ = [
    "apply_link",
    "assemble",
    "join_trees",
    "link_of",
    "load_model",
    "model_digest",
    "read_model",
    "save_model",
    "scoring_forest",
]

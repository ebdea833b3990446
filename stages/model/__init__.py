"""A trained model: putting it together, its digest, and its file."""

from stages.model.assembly import assemble
from stages.model.digest import model_digest
from stages.model.file import load_model, save_model
from stages.model.forest import join_trees, scoring_forest

__all__ = ["assemble", "join_trees", "load_model", "model_digest", "save_model", "scoring_forest"]

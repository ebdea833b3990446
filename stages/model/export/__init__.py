"""A model in other systems' formats, and theirs as a run of ours."""

from stages.model.export.exporting import export_model, spare_source
from stages.model.export.importing import ImportParams, import_model
from stages.model.export.params import ExportParams

__all__ = [
    "ExportParams",
    "ImportParams",
    "export_model",
    "import_model",
    "spare_source",
]

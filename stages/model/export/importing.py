"""The stage that makes a run of an XGBoost or LightGBM model, with what its file leaves out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.markers import with_marker
from stages.ingest.params import check_marker
from stages.model.file import read_document
from stages.model.lightgbm import is_lightgbm, read_lightgbm
from stages.model.xgboost.reader import from_xgboost


@dataclass(frozen=True)
class ImportParams:
    """docs/export.md describes each setting."""

    model: Path
    feature_names: tuple[str, ...] | None = None
    index_base: Literal[0, 1] | None = None
    absent: Literal["zero", "missing"] | None = None
    missing_value: float | None = None

    def __post_init__(self) -> None:
        check_marker("import.missing_value", self.missing_value)

    def input_files(self) -> list[Path]:
        return [path] if (path := self.model.expanduser()).is_file() else []


def import_model(params: ImportParams) -> Model:
    path = params.model.expanduser()
    model = read_lightgbm(path) if is_lightgbm(path) else read_xgboost(path)
    names, width = params.feature_names, len(model.schema.names)
    if names is not None and not len(names) == len(set(names)) == width:
        raise UserError(f"import.feature_names must be {width} different names, in order.")
    given: dict[str, Any] = {
        "names": names,
        "index_base": params.index_base,
        "absent": params.absent,
    }
    changes = {field: value for field, value in given.items() if value is not None}
    schema = with_marker(replace(model.schema, **changes), params.missing_value)
    return replace(model, schema=schema)


def read_xgboost(path: Path) -> Model:
    return from_xgboost(read_document(path), str(path))

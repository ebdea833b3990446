"""The stage that makes a run of an XGBoost or LightGBM model, with what its file leaves out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.columns.missing import with_marker
from stages.ingest.params import check_marker
from stages.model.export.params import read_settings_file
from stages.model.file import read_model
from stages.model.foreign import GivenCategories


@dataclass(frozen=True)
class ImportParams:
    """docs/export.md describes each setting."""

    model: Path
    feature_names: tuple[str, ...] | None = None
    index_base: Literal[0, 1] | None = None
    absent: Literal["zero", "missing"] | None = None
    missing_value: float | None = None
    categories: Path | None = None

    def __post_init__(self) -> None:
        check_marker("import.missing_value", self.missing_value)

    def input_files(self) -> list[Path]:
        paths = (path.expanduser() for path in (self.model, self.categories) if path)
        return [path for path in paths if path.is_file()]


def import_model(params: ImportParams) -> Model:
    """The file's model, with a schema that also holds what the `import.*` settings say."""
    model = read_model(params.model, _read_categories(params.categories))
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


def _read_categories(file: Path | None) -> GivenCategories | None:
    if file is None:
        return None
    given = read_settings_file("import.categories", file)
    if not isinstance(given, dict) or not all(
        isinstance(values, list) and all(isinstance(v, str | int | float) for v in values)
        for values in given.values()
    ):
        raise UserError(
            f"import.categories={file} must map columns to their categories in order, such as "
            '{"shop": ["north", "south"]}.'
        )
    return given

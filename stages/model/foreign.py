"""What the readers of XGBoost's and LightGBM's files share: refusals, and categories' names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from stages.core.errors import UserError
from stages.ingest.messages import listed

GivenCategories: TypeAlias = Mapping[str, Sequence[object]]
"""From `import.categories`: for each pandas category column, its categories in their order."""

GIVE_CATEGORIES = (
    "Use pipeline=import with import.categories=FILE, a JSON file made from the training frame: "
    "{name: X[name].cat.categories.tolist() for name in X.select_dtypes('category')}."
)


class UnsupportedError(Exception):
    """The file is sound, but Rankline could not score it as its own library does."""


@contextmanager
def reading_file(source: object, library: str) -> Iterator[None]:
    """Turns whatever goes wrong with `library`'s file into a `UserError` that names it."""
    try:
        yield
    except UserError:
        raise
    except UnsupportedError as error:
        raise UserError(f"{source} cannot be imported: {error}") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{source} is damaged: {fault}. Save it again from {library}.") from error


def category_names(values: Sequence[object]) -> tuple[str, ...]:
    """The text of each of a pandas column's categories. Text is kept exactly as it is."""

    def name(value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    names = tuple(map(name, values))
    if len(set(names)) < len(names):
        repeated = next(each for each in names if names.count(each) > 1)
        raise UnsupportedError(
            f"two categories of one column are both written {repeated}, so a table could not tell "
            "them apart. Give the column one type, and train again."
        )
    return names


def by_feature(given: GivenCategories, names: Sequence[str]) -> dict[int, tuple[str, ...]]:
    """The given categories under their features' numbers. LightGBM writes a space as `_`."""
    features = {name: feature for feature, name in enumerate(names)}
    found = {name: features.get(name, features.get(name.replace(" ", "_"))) for name in given}
    if unknown := [name for name, feature in found.items() if feature is None]:
        raise UserError(
            f"import.categories names {listed(unknown)}, and the file's features are "
            f"{listed(list(names))}."
        )
    return {f: category_names(given[name]) for name, f in found.items() if f is not None}

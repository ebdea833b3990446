"""The stages that read the training, validation and test data."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import BatchedRows, Dataset, Schema
from stages.ingest.dataset import NoRowsError, gather
from stages.ingest.digits import digit_retrieval
from stages.ingest.formats.text import shared_format
from stages.ingest.matrix.reader import Reader, ReadOptions
from stages.ingest.parallel import threads_of
from stages.ingest.params import QUERY, DataParams, ReadingRules
from stages.ingest.sources.files import Location, find_files, spelt


def read_train(
    params: DataParams, backend: Backend, rules: ReadingRules | None = None, room: int | None = None
) -> Dataset:
    """`data.train`, the fold in `data.dir`, or else the embedded set.

    Features of more than `room` bytes stay in their files, as `BatchedRows`.
    """
    data = _read("train", None, params, backend, rules, room)
    assert data is not None
    return data


def read_valid(
    schema: Schema,
    params: DataParams,
    backend: Backend,
    rules: ReadingRules | None = None,
    room: int | None = None,
) -> Dataset | None:
    return _read("valid", schema, params, backend, rules, room)


def read_test(
    schema: Schema,
    params: DataParams,
    backend: Backend,
    rules: ReadingRules | None = None,
    room: int | None = None,
) -> Dataset | None:
    """Without `rules` the data is only to be scored, and needs no labels or query ids."""
    return _read("test", schema, params, backend, rules, room)


def stages_taking(kind: type[DataParams]) -> list[Callable[..., Any]]:
    """The three stages above, for a graph to fill in `kind` as their `params`."""

    def taking(stage: Callable[..., Any]) -> Callable[..., Any]:
        copy = wraps(stage)(lambda *given, **named: stage(*given, **named))
        copy.__annotations__ = stage.__annotations__ | {"params": kind}
        return copy

    return [taking(stage) for stage in (read_train, read_valid, read_test)]


def open_reader(
    location: Location,
    params: DataParams,
    schema: Schema | None = None,
    rules: ReadingRules | None = None,
    *,
    threads: int = 1,
    key: str = "data.train",
    part: str | None = None,
) -> Reader:
    """The batches of a file, glob or folder. Messages call the setting that named it `key`.

    With `part`, only the rows that `data.split` or `data.time` gives to that split.
    """
    options = ReadOptions(params, schema, rules, threads, room=0)
    return _opened(location, key, _for_part(options, part) if part else options)


def _for_part(options: ReadOptions, part: str) -> ReadOptions:
    params = options.params
    if getattr(params, f"{part}_fraction", 0):
        part = "train"
    if params.split is None and getattr(params, f"{part}_from", params.time) is None:
        return options
    return replace(options, part=part, shares_file=params.setting_of(part) == "train")


def _opened(location: Location, key: str, options: ReadOptions) -> Reader:
    # Imported here, so that each format loads only the library it needs.
    params, notes = options.params, list[str]()
    if location == QUERY and params.sql is not None:
        from stages.ingest.table.query import query_result

        files, notes = query_result(params, options.threads)
    else:
        files = find_files(location, key, params.made_at)
    if shared_format(files, key, spelt(location), params) == "libsvm":
        from stages.ingest.formats.libsvm import LibsvmReader

        return LibsvmReader(files, options)
    from stages.ingest.table.reader import TableReader

    reader = TableReader(files, options)
    reader.warn(notes if options.part in (None, "train") else ())
    return reader


def _read(
    part: str,
    schema: Schema | None,
    params: DataParams,
    backend: Backend,
    rules: ReadingRules | None,
    room: int | None,
) -> Dataset | None:
    setting, location = params.setting_of(part), params.location_of(part)
    if location is None:
        if params.names_training_data:
            return None
        if example := params.embedded(part, backend):
            return example
        if params.valid is None and params.test is None:
            params.refuse_for("the embedded data")
        data = digit_retrieval(part, backend)
        if schema is not None and schema.names != data.schema.names:
            raise UserError(f"Set data.{part}: this model was not trained on the embedded data.")
        return data
    most = params.room(part, backend) if room is None else room
    options = _for_part(ReadOptions(params, schema, rules, threads_of(backend), most), part)
    by_fraction = getattr(params, f"{part}_fraction", params.valid_fraction + params.test_fraction)
    source = spelt(location) + (f" ({part} rows)" if options.part == part else "")
    try:
        reader = _opened(location, f"data.{setting}", options)
        data = gather(reader, source, backend, part if by_fraction else None)
    except NoRowsError:
        if params.split is not None and setting != part and not by_fraction:
            return None
        raise
    if part == "valid" and isinstance(data.features, BatchedRows):
        return replace(data, features=replace(data.features, folder=params.limits.folder))
    return data

"""The stages that read the training, validation and test data."""

from dataclasses import replace
from itertools import chain

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import BatchedRows, Dataset, Schema
from stages.ingest.digits import digit_retrieval
from stages.ingest.files import (
    DataFile,
    Location,
    empty_error,
    find_files,
    format_of,
    location_of,
    spelt,
)
from stages.ingest.formats import reader_of
from stages.ingest.gather import NoRowsError, gather
from stages.ingest.parallel import threads_of
from stages.ingest.params import DataParams, ReadingRules
from stages.ingest.reader import Reader, Reading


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
    reading = Reading(params, schema, rules, threads, room=0)
    return reader_of(_files(location, params, key), _for_part(reading, part) if part else reading)


def _for_part(reading: Reading, part: str) -> Reading:
    params = reading.params
    if getattr(params, f"{part}_fraction", 0):
        part = "train"
    if params.split is None and getattr(params, f"{part}_from", params.time) is None:
        return reading
    return replace(reading, part=part, shares_file=params.setting_of(part) == "train")


def _files(location: Location, params: DataParams, key: str) -> list[DataFile]:
    files = find_files(location, key, params)
    # The first and last with each suffix stand for the rest, whose reader would refuse a stranger.
    filled = [file for file in files if file.size]
    sample = (
        {file.uncompressed_name.suffix: file for file in order}.values()
        for order in (filled, reversed(filled))
    )
    formats = {format_of(file, params): file for file in chain(*sample)}
    if not formats:
        raise empty_error(spelt(location))
    if len(formats) > 1:
        found = " and ".join(f"{file} is {name}" for name, file in formats.items())
        raise UserError(f"{key} covers several formats: {found}. Use a glob that picks one.")
    return files


def _read(
    part: str,
    schema: Schema | None,
    params: DataParams,
    backend: Backend,
    rules: ReadingRules | None,
    room: int | None,
) -> Dataset | None:
    setting, location = params.setting_of(part), location_of(part, params)
    if location is None:
        if params.train is not None or params.dir is not None:
            return None
        if params.valid is None and params.test is None:
            params.refuse_for("the embedded data")
        data = digit_retrieval(part, backend)
        if schema is not None and schema.names != data.schema.names:
            raise UserError(f"Set data.{part}: this model was not trained on the embedded data.")
        return data
    files = _files(location, params, f"data.{setting}")
    most = params.room(part, backend) if room is None else room
    reading = _for_part(Reading(params, schema, rules, threads_of(backend), most), part)
    by_fraction = getattr(params, f"{part}_fraction", params.valid_fraction + params.test_fraction)
    source = spelt(location) + (f" ({part} rows)" if reading.part == part else "")
    try:
        data = gather(
            reader_of(files, reading), source, backend, part if by_fraction else None, files
        )
    except NoRowsError:
        if params.split is not None and setting != part and not by_fraction:
            return None
        raise
    if part == "valid" and isinstance(data.features, BatchedRows):
        return replace(data, features=replace(data.features, folder=params.limits.folder))
    return data

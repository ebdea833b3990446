"""The stages that read the training, validation and test data."""

import os

from pipelines.errors import UserError
from stages.backend import Backend
from stages.ingest.digits import digit_retrieval
from stages.ingest.files import DataFile, find_files, format_of, location_of
from stages.ingest.formats import reader_of
from stages.ingest.gather import gather
from stages.ingest.params import DataParams, LabelRules
from stages.ingest.reader import Reader
from stages.ingest.rereading import Rereading
from stages.objective import ObjectiveParams
from stages.types import Dataset, Schema


def label_rules(params: ObjectiveParams) -> LabelRules:
    """What the objective asks of labels, so that the readers can refuse one with its line."""
    options = params.options()
    return LabelRules(params.name, options.get("ndcg_exp_gain", True), options.get("num_class"))


def read_train(
    params: DataParams, backend: Backend, rules: LabelRules | None = None, room: int | None = None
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
    rules: LabelRules | None = None,
    room: int | None = None,
) -> Dataset | None:
    return _read("valid", schema, params, backend, rules, room)


def read_test(
    schema: Schema,
    params: DataParams,
    backend: Backend,
    rules: LabelRules | None = None,
    room: int | None = None,
) -> Dataset | None:
    """Without `rules` the data is only to be scored, and needs no labels or query ids."""
    return _read("test", schema, params, backend, rules, room)


def open_reader(
    location: str,
    params: DataParams,
    schema: Schema | None = None,
    rules: LabelRules | None = None,
    *,
    threads: int = 1,
    key: str = "data.train",
) -> Reader:
    """The batches of a file, glob or folder. Messages call the setting that named it `key`."""
    return reader_of(_files(location, params, key), params, schema, rules, threads)


def _files(location: str, params: DataParams, key: str) -> list[DataFile]:
    files = find_files(location, key)
    formats = {
        format_of(file, params): file for file in reversed(files) if file.path.stat().st_size
    }
    if not formats:
        raise UserError(f"{location} is empty: it has no rows of data.")
    if len(formats) > 1:
        found = " and ".join(f"{file} is {name}" for name, file in formats.items())
        raise UserError(f"{key} covers several formats: {found}. Use a glob that picks one.")
    return files


def _read(
    part: str,
    schema: Schema | None,
    params: DataParams,
    backend: Backend,
    rules: LabelRules | None,
    room: int | None,
) -> Dataset | None:
    split = params.valid_fraction + params.test_fraction > 0 and (
        part == "train" or getattr(params, f"{part}_fraction") > 0
    )
    setting = "train" if split else part
    location = location_of(setting, params)
    if location is None:
        if params.train is not None or params.dir is not None:
            return None
        _refuse_unused_settings(params)
        data = digit_retrieval(part, backend)
        if schema is not None and schema.names != data.schema.names:
            raise UserError(f"Set data.{part}: this model was not trained on the embedded data.")
        return data
    threads = getattr(backend, "threads", None) or os.cpu_count() or 1
    files = _files(location, params, f"data.{setting}")
    reader = reader_of(files, params, schema, rules, threads)
    rereading = None if room is None else Rereading(files, threads, room)
    return gather(reader, location, backend, rules, part if split else None, rereading)


def _refuse_unused_settings(params: DataParams) -> None:
    if params.valid is None and params.test is None:
        for key, default in vars(DataParams(batch_rows=params.batch_rows)).items():
            if getattr(params, key) != default:
                raise UserError(f"data.{key} has no effect on the embedded data. Set data.train.")

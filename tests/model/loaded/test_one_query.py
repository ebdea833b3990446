"""The quick way through `predict` gives the bits, warnings and refusals of the batch path."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import from_arrays
from stages.ingest.columns.float32 import keeping_sides
from stages.model import save_model
from stages.model.loaded import LoadedModel, load
from stages.model.loaded.frames import PlainFrames
from stages.model.loaded.singles_cpu import Singles
from stages.model.predict import predict
from tests.model.predict.forests import dataset, random_model, random_rows

SCHEMA = Schema(("a", "kind", "b"), {1: ("7", "NA", "caf\xe9", "x y")})
PLAIN = {"a": [0.5, None, -3.0], "kind": ["7", "x y", None], "b": [1, 2, 3]}


@pytest.fixture
def model(cpu):
    model, _ = random_model(np.random.default_rng(0), 3, 12, categorical=[1])
    return LoadedModel(replace(model, schema=SCHEMA), cpu)


@pytest.mark.parametrize(("splits", "categorical"), [(20, ()), (20, (2,)), (300, ())])
@pytest.mark.parametrize("rows", [1, 100])
def test_a_prepared_model_gives_the_gpus_bits(cpu, cuda, rows, splits, categorical):
    rng = np.random.default_rng(rows)
    model, _ = random_model(rng, 5, 4, outputs=2, splits=splits, categorical=categorical)
    model, values = replace(model, best_round=2), random_rows(rng, rows, 5, categorical)
    values[np.isinf(values)] = 1
    expected = cuda.to_host(predict(model, dataset(cuda, model, values), cuda).margins)
    assert LoadedModel(model, cpu).predict(values).tobytes() == expected.T.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_query_keeps_its_sides_of_float64_thresholds_as_a_batch_does(dtype):
    rng = np.random.default_rng(0)
    doubles, owners = np.sort(rng.normal(size=(2, 9))).ravel(), np.repeat([0, 2], 9)
    singles = doubles.astype(np.float32)
    firsts_right = np.where(singles > doubles, singles, np.nextafter(singles, np.float32(np.inf)))
    table = tuple(zip(owners.tolist(), doubles.tolist(), firsts_right.tolist(), strict=True))
    near = doubles * (1 + rng.choice([-1e-7, -1e-12, 0, 1e-12, 1e-7], (20, 1)))
    rows = np.append(near, [np.nan, 0]).repeat(3).reshape(-1, 3).astype(dtype)
    expected = keeping_sides(rows, np.arange(3), table)
    assert dtype is np.float32 or not np.array_equal(expected, rows.astype("f4"), equal_nan=True)
    found = Singles(Schema(("a", "b", "c"), double_thresholds=table)).of(rows)
    np.testing.assert_array_equal(found, expected, strict=True)


def outcome(read):
    """What a reading gives, or that it is refused, and what it warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return read().tolist(), sorted(str(each.message) for each in caught)
        except UserError:
            return "refused"


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("marker", [None, 2.0])
@pytest.mark.parametrize(
    ("change", "is_plain"),
    [
        ({}, True),
        ({"id": ["p", "q", "r"]}, True),
        ({"b": [True, False, True]}, True),
        ({"b": [2**24 + 1, 2**62 + 2**38 + 1, 0]}, True),
        ({"a": [1e-60, 1.0, 2.0]}, True),
        ({"a": [1e39, 1.0, 2.0]}, True),
        ({"a": [-np.inf, 1.0, 2.0]}, True),
        ({"kind": ["NA", "", "null"]}, True),
        ({"kind": ["7", "new", "X Y"]}, True),
        ({"kind": [7, 8, 7]}, True),
        ({"kind": [7.0, 8.5, None]}, True),
        ({"kind": [True, False, True]}, True),
        *(({"kind": [text] * 3}, True) for text in (" 7", "7.0", "cafe\u0301", "x\xa0y")),
        ({"kind": ["2026-01-02"] * 3}, False),
        ({"b": ["1", "2", "1,000"]}, False),
        ({"base_margin": [1.0, 2.0, 3.0]}, True),
    ],
)
def test_a_frame_is_read_as_the_batch_reader_reads_it(
    cpu, model, library, marker, change, is_plain
):
    schema = replace(SCHEMA, missing_value=marker)
    frame = library.DataFrame(dict(reversed((PLAIN | change).items())))
    loaded = LoadedModel(replace(model.model, schema=schema), cpu)

    def in_batches():
        data = from_arrays(frame, backend=cpu, schema=schema, source="X")
        for warning in data.warnings:
            warnings.warn(warning, stacklevel=1)
        return predict(loaded.model, data, cpu).margins[0]

    assert (PlainFrames(schema).numbers(frame) is not None) == is_plain
    assert outcome(lambda: loaded.predict(frame)) == (expected := outcome(in_batches))
    # By now it remembers the frame's categories.
    assert outcome(lambda: loaded.predict(frame))[0] == expected[0]


def test_each_frame_is_matched_by_its_own_names_and_types(model):
    frame = pd.DataFrame(PLAIN)
    expected = model.predict(frame).tolist()
    typed = frame.astype({"a": "Float32", "kind": "category", "b": "Int8"})
    for same in (
        frame[["b", "kind", "a"]],
        typed,
        pl.from_pandas(typed),
        frame.rename(columns=str.upper),
    ):
        assert model.predict(same).tolist() == expected
    assert model.predict(frame.rename(columns={"a": "b", "b": "a"})).tolist() != expected
    for wrong in frame.drop(columns="b"), pd.concat([frame, frame["a"]], axis=1), frame[:0]:
        with pytest.raises(UserError):
            model.predict(wrong)


@pytest.mark.parametrize("rows", [np.zeros((2, 4)), np.zeros(3), np.full((2, 3), np.inf)])
def test_a_wrong_array_is_refused_after_a_right_one(cpu, rows):
    loaded = LoadedModel(random_model(np.random.default_rng(0), 3, 2)[0], cpu)
    loaded.predict(np.zeros((2, 3)))
    with pytest.raises(UserError, match=r"features|infinite"):
        loaded.predict(rows)


def test_each_columns_warning_is_given_once_and_points_at_the_caller(model):
    def score(**change):
        model.predict(pl.DataFrame(PLAIN | change))

    with pytest.warns(UserWarning, match="float32|training data") as caught:  # noqa: PT031
        for call in range(3):
            score(b=[2**25 + 1 + 4 * call] * 3, kind=[None] * call + [f"new{call}"] * (3 - call))
        score(a=[2**25 + 1] * 3, kind=[" new"] * 3)
    assert len(caught) == 3
    assert {each.filename for each in caught} == {__file__}


def test_threads_can_share_a_model(model):
    frames = [pd.DataFrame(PLAIN | {"a": [shift, 0.0, -1.0]}) for shift in range(-20, 20)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, frames))
    np.testing.assert_array_equal(together, [model.predict(frame) for frame in frames])


def test_a_model_that_has_scored_pickles_with_its_threads(model, tmp_path):
    save_model(model.model, tmp_path / "model.json")
    loaded, frame = load(tmp_path / "model.json", "cpu", threads=5), pd.DataFrame(PLAIN)
    expected = loaded.predict(frame)
    copy = pickle.loads(pickle.dumps(loaded))
    assert copy.backend.threads == 5
    np.testing.assert_array_equal(copy.predict(frame), expected)

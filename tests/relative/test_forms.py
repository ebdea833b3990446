from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import BatchedRows, RelativeFeature, Targets
from stages.ingest import from_arrays
from stages.relative import batches, with_relative
from stages.relative.forms import RelativeColumns
from tests.growth.growing import compressed
from tests.reference.relative import relative_to_query

FORMS = ("z", "minmax", "rank")
SIZES = np.array([1, 2, 7, 1, 300, 33, 5, 5, 64])
QUERIES = np.arange(len(SIZES)).repeat(SIZES)
EVERY = [RelativeFeature(feature, form) for form in FORMS for feature in range(5)]


@pytest.fixture
def cells():
    """Plain numbers, few values, a constant, a large offset and a long tail, some missing."""
    rng, rows = np.random.default_rng(0), SIZES.sum()
    columns = [
        rng.normal(size=rows),
        rng.integers(-1, 2, rows),
        QUERIES * 0.1,
        16_000_000 + rng.integers(50, size=rows),
        np.exp(rng.normal(size=rows) * 15),
    ]
    x = np.stack(columns, axis=1).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan
    x[QUERIES == 6, 0] = np.nan
    return x


def computed(backend, x, sizes=SIZES, relative=EVERY):
    columns = RelativeColumns(relative, 0, backend)
    return backend.to_host(columns.of(backend.to_device(x), np.append(0, np.cumsum(sizes))))


def whole(data, backend):
    places, parts = zip(*data.features.read(), strict=True)
    assert np.r_[places].tolist() == [*range(data.targets.rows)]
    return np.concatenate([backend.to_host(part) for part in parts])


def test_each_form_is_what_its_definition_gives(backend, cells):
    expected = [relative_to_query(cells[:, each.feature], QUERIES, each.form) for each in EVERY]
    np.testing.assert_allclose(computed(backend, cells), np.stack(expected, 1), 1e-6, 1e-12)


def test_the_devices_agree_to_the_bit_in_any_order_of_rows(cpu, cuda, cells):
    cells[10:16, 0] = [np.inf, -np.inf, 1e-42, -1e-42, -0.0, 3e38]
    cells[3:10, 1] = [1e-42, 2e-42, 0, 0, -1e-44, 1e-39, 0]
    order = np.lexsort((np.random.default_rng(1).random(len(QUERIES)), QUERIES))
    expected = computed(cpu, cells)
    assert np.array_equal(np.isfinite(expected), ~np.isnan(np.tile(cells, 3)))
    for backend in cpu, cuda:
        assert computed(backend, cells[order]).tobytes() == expected[order].tobytes()


def test_a_row_alone_in_its_query_is_level_with_it(backend):
    relative = [RelativeFeature(0, form) for form in FORMS]
    assert computed(backend, np.float32([[-7]]), [1], relative).tolist() == [[0, 0.5, 0]]


@pytest.mark.parametrize("stored", ["dense", "sparse", "in order", "scattered", "partly in order"])
def test_batches_hold_whole_queries_however_the_rows_are_stored(
    backend, cells, stored, monkeypatch
):
    monkeypatch.setattr(batches, "_FEWEST_CELLS", 1)
    data, rows = from_arrays(cells, backend=backend, group=SIZES), len(cells)
    shuffled = np.random.default_rng(2).permutation(rows)
    places = {
        "in order": [slice(top, min(top + 50, rows)) for top in range(0, rows, 50)],
        "scattered": np.array_split(shuffled, 7),
        "partly in order": [np.arange(100), *np.array_split(shuffled[shuffled >= 100], 3)],
    }
    if stored == "sparse":
        data = compressed(False)(data, backend)
    elif stored != "dense":
        parts = [(own, cells[own]) for own in places[stored]]
        data = replace(data, features=BatchedRows(cells.shape, lambda: parts, "sample"))
    wide = with_relative(data, EVERY, backend)
    np.testing.assert_array_equal(whole(wide, backend), np.c_[cells, computed(backend, cells)])
    assert len([*wide.features.read()]) > 2
    assert wide.schema.names[4:7] == ("f4", "z(f0)", "z(f1)")


def test_rows_without_queries_are_refused(cpu, cells):
    data = replace(from_arrays(cells, backend=cpu), targets=Targets(len(cells), None))
    with pytest.raises(UserError, match=r"has no queries.*data\.query"):
        with_relative(data, EVERY, cpu)

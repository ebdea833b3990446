"""Features left in their files, and ranges of a data set."""

import os
from dataclasses import replace

import numpy as np
import pytest

from stages.cluster.ranges import even_ranges, take_range
from stages.core.content import UnstorableError, digest, encode
from stages.core.errors import UserError
from stages.core.types import BatchedRows, SparseRows
from stages.ingest import DataParams, read_train, summarise
from stages.ingest.matrix.host import to_dense
from stages.objective import LabelRules

VALUES = np.random.default_rng(0).integers(-2, 3, (90, 4)).clip(0).astype(np.float32)
GROUPED = np.arange(90) // 7
SCATTERED = np.arange(90) % 11


def write(folder, form, queries):
    for part, rows in enumerate(np.split(np.arange(90), [30, 60])):
        lines = ["label,qid,a,b,c,d"] if form == "csv" else []
        for row in rows:
            if form == "csv":
                lines.append(",".join(map(str, [row % 3, queries[row], *VALUES[row]])))
            else:
                cells = [f"{f + 1}:{v}" for f, v in enumerate(VALUES[row]) if v]
                lines.append(" ".join([f"{row % 3} qid:{queries[row]}", *cells]))
        (folder / f"part-{part}.{form}").write_text("\n".join(lines) + "\n")
    return DataParams(train=str(folder), batch_rows=8)


def joined(features):
    whole = np.full(features.shape, -1, np.float32)
    for places, cells in features.read():
        whole[places] = to_dense(cells) if isinstance(cells, SparseRows) else cells
    return whole


@pytest.mark.parametrize("form", ["csv", "svm"])
@pytest.mark.parametrize("queries", [GROUPED, SCATTERED])
@pytest.mark.parametrize("held_out", [0.0, 0.3])
def test_batches_and_their_ranges_equal_the_whole(cpu, tmp_path, form, queries, held_out):
    params = replace(write(tmp_path, form, queries), test_fraction=held_out)
    whole = read_train(params, cpu, LabelRules())
    data = read_train(params, cpu, LabelRules(), room=100)
    assert isinstance(data.features, BatchedRows)
    np.testing.assert_array_equal(joined(data.features), whole.features)
    assert digest((data.targets, data.schema)) == digest((whole.targets, whole.schema))
    assert summarise(data, backend=cpu) == summarise(whole, backend=cpu)
    opaque = replace(data, features=replace(data.features, read=lambda: data.features.read()))
    for start, stop in even_ranges(data.targets, 3):
        for source in data, opaque:
            part = take_range(source, start, stop, cpu)
            np.testing.assert_array_equal(joined(part.features), whole.features[start:stop])
        np.testing.assert_array_equal(part.targets.labels, whole.targets.labels[start:stop])
        assert whole.targets.queries.starts[part.targets.first_query] == part.targets.first_row
        assert part.targets.first_row == start
        held = take_range(whole, start, stop, cpu)
        np.testing.assert_array_equal(held.features, whole.features[start:stop])


def test_a_range_opens_only_its_own_files(cpu, tmp_path):
    data = read_train(write(tmp_path, "svm", GROUPED), cpu, LabelRules(), room=0)
    (tmp_path / "part-0.svm").unlink()
    np.testing.assert_array_equal(joined(take_range(data, 35, 90, cpu).features), VALUES[35:])
    with pytest.raises(UserError, match=r"part-0\.svm changed or went away"):
        joined(take_range(data, 28, 90, cpu).features)
    with pytest.raises(ValueError, match="cut a query"):
        take_range(data, 30, 90, cpu)


def test_an_edit_between_passes_is_refused_and_changes_the_digest(cpu, tmp_path):
    params, path = write(tmp_path, "svm", GROUPED), tmp_path / "part-1.svm"
    before = read_train(params, cpu, LabelRules(), room=0)
    path.write_text(path.read_text().replace(":2.0", ":3.0", 1))
    os.utime(path, (0, 0))
    with pytest.raises(UserError, match=r"part-1\.svm changed"):
        joined(before.features)
    assert digest(read_train(params, cpu, LabelRules(), room=0)) != digest(before)
    with pytest.raises(UnstorableError):
        encode(before, cpu, str)


def test_parquet_read_in_windows_keeps_every_row(cpu, tmp_path, monkeypatch):
    import polars

    monkeypatch.setattr("stages.ingest.formats.columnar._LEAST_WINDOW_CELLS", 1)
    table = polars.DataFrame(VALUES).with_columns(label=GROUPED % 3, qid=GROUPED)
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=25)
    data = read_train(DataParams(train=str(tmp_path), batch_rows=4), cpu, LabelRules())
    np.testing.assert_array_equal(data.features, VALUES)

"""Memory and disk follow the size of the data, whatever one cell or a packed file holds."""

import gzip
import io

import numpy as np
import polars as pl
import pytest

from pipelines.api import run
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.store import load_value, save_value
from stages.core.types import Targets
from stages.ingest import read_train
from stages.ingest.limited import LimitedDataParams
from stages.ingest.memory import MemoryParams

ROWS = 6000
LONG = "https://example.com/é?q=" + "x" * 2000
FRAME = pl.DataFrame(
    {
        "qid": [*(f"q{row // 2}" for row in range(ROWS - 2)), LONG, LONG],
        "doc": [LONG, *map(str, range(1, ROWS))],
        "label": np.arange(ROWS) % 2,
        "x": np.arange(ROWS) % 7,
    }
)


@pytest.mark.parametrize("rows", [600, ROWS])
def test_one_long_id_pads_no_other_and_changes_no_digest(train, tmp_path, rows):
    frame = FRAME[[0, *range(ROWS - rows + 1, ROWS)]]
    targets = train(frame.write_csv()).targets
    assert targets.doc_ids.nbytes < 100 * rows
    padded = np.array(frame["doc"].to_list())
    assert digest(targets.doc_ids) == digest(padded)
    save_value(targets, tmp_path / "value")
    assert load_value(tmp_path / "value", Targets).doc_ids.tolist() == padded.tolist()


@pytest.mark.parametrize("batch_rows", [1, 2, 100])
def test_document_ids_are_the_same_in_batches_of_any_width(train, batch_rows):
    ids = ["", "", "é😀", "a", "x" * 60, "longer", ""]
    text = "qid,label,x,doc\n" + "".join(f"1,0,1,{doc}\n" for doc in ids)
    assert digest(train(text, batch_rows=batch_rows).targets.doc_ids) == digest(np.array(ids))


def test_long_ids_come_back_from_the_cache_and_reach_the_scores(tmp_path):
    FRAME.write_csv(path := tmp_path / "a.csv")
    common = {"home": str(tmp_path / "runs"), "tracking.enabled": False, "device": "cpu"}
    common |= {"data.test": str(path)}
    for rounds in 1, 2:
        result = run("ltr_ndcg", common | {"data.train": str(path), "rounds": rounds})
    assert sum(file.stat().st_size for file in (tmp_path / "runs").rglob("*")) < 6e6
    output = {"model": result.summary["run_dir"], "output": str(tmp_path / "scores.csv")}
    run(None, common | output | {"pipeline": "predict"})
    scores = pl.read_csv(output["output"], infer_schema=False)
    assert scores.select("query_id", "doc_id").rows() == FRAME.select("qid", "doc").rows()


def packed_npz():
    np.savez_compressed(buffer := io.BytesIO(), X=np.zeros((1 << 18, 1)), y=np.zeros(1 << 18))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet.gz", lambda: gzip.compress(bytes(1 << 22)), "does not unpack to parquet"),
        ("a.parquet.gz", lambda: gzip.compress(b"PAR1" + bytes(1 << 22)), "1 MB .*host_limit"),
        ("a.npz", packed_npz, "1 MB .*host_limit"),
    ],
)
def test_a_packed_file_is_not_unpacked_past_the_limit(
    cpu, write, monkeypatch, name, content, message
):
    monkeypatch.setattr("stages.ingest.formats.text._ALWAYS_UNPACKED_BYTES", 0)
    params = LimitedDataParams(train=write(name, content()), memory=MemoryParams(host_limit="1MB"))
    with pytest.raises(UserError, match=message):
        read_train(params, cpu)

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def table_folder(tmp_path):
    """Holds one small table, `mine`, laid out as the real ones are."""
    rng = np.random.default_rng(0)
    queries, good = rng.permutation(900) // 9, rng.random(900)
    columns = {
        "query_id": queries,
        "label": (good > 0.7).astype(np.int8),
        "split": np.where(queries < 70, "train", "test"),
        "position": np.arange(900),
        "venue": rng.choice(["a", "b", "c"], 900),
        "good": good,
        "count": rng.integers(3, size=900),
    }
    (tmp_path / "tables").mkdir()
    pl.DataFrame(columns).write_parquet(tmp_path / "tables/mine.parquet")
    return tmp_path

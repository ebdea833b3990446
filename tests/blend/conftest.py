import numpy as np
import polars as pl
import pytest

import rankline


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """A folder of three splits, each of 60 queries, with an id that needs target statistics."""
    folder, rng = tmp_path_factory.mktemp("log"), np.random.default_rng(0)
    for split in "train", "valid", "test":
        x, shop = rng.normal(size=(600, 3)), rng.integers(40, size=600)
        worth = x[:, 0] + x[:, 1] * x[:, 2] + shop % 2 + rng.normal(size=600) / 2
        frame = pl.DataFrame(x, list("abc")).with_columns(
            shop=pl.Series(shop).cast(str) + "s",
            label=np.digitize(worth, [0.5, 2]),
            qid=pl.Series(np.arange(600) // 10).cast(str) + split,
        )
        frame.write_parquet(folder / f"{split}.parquet")
    return folder


@pytest.fixture
def run(log, tmp_path):
    def run(settings=None, experiment="ltr_ndcg"):
        usual = {f"data.{split}": log / f"{split}.parquet" for split in ("train", "valid", "test")}
        usual |= {"home": tmp_path, "device": "cpu", "rounds": 12, "tree.max_depth": 3}
        return rankline.run(experiment, usual | (settings or {}))

    return run

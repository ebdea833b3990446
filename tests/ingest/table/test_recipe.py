"""Follows docs/logs.md from three raw tables to a verdict."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl

import rankline
from pipelines.replay import replay

PAGE = (Path(__file__).parents[3] / "docs" / "logs.md").read_text(encoding="utf-8")


def write_tables(searches):
    """Cheap items that match are clicked, some of them twice. Production ignores the price."""
    rng, search = np.random.default_rng(0), np.arange(searches).repeat(8)
    items = pl.DataFrame({"item_id": np.arange(400), "price": rng.uniform(1, 9, 400)})
    items.with_columns(brand=pl.Series(rng.choice(["a", "b"], 400))).write_parquet("items.parquet")
    item, match = (7 * search + 50 * np.arange(len(search))) % 400, rng.normal(size=len(search))
    shown = pl.DataFrame(
        {
            "search_id": search,
            "item_id": item,
            "shown_at": np.datetime64("2026-03-01", "us") + search * np.timedelta64(1, "h"),
            "match": match,
            "current_score": match + rng.normal(size=len(search)),
        }
    )
    Path("shown").mkdir()
    for number, part in enumerate(shown.iter_slices(2000)):
        part.write_parquet(f"shown/part-{number}.parquet")
    clicks = shown.filter(match - items["price"].to_numpy()[item] / 2 > -1.5)[
        "search_id", "item_id"
    ]
    clicks.vstack(clicks[::5]).write_csv("clicks.csv")
    return clicks.height


def test_three_tables_give_a_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clicked = write_tables(1000)
    Path("experiments").mkdir()
    Path("experiments/warehouse.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    usual = {"device": "cpu", "threads": 1, "tracking.enabled": False}
    result = rankline.run("warehouse", usual | {"rounds": 20})
    data, scores = result.summary["data"], result.summary["metrics"]["test"]
    assert {name: split["queries"] for name, split in data.items()} == {
        "train": 663,
        "valid": 168,
        "test": 169,
    }
    assert data["train"]["features"] == 3
    described = json.loads((result.folder / "data_summary.json").read_text())
    assert sum(split["label_counts"]["1"] for split in described["splits"].values()) == clicked
    assert not described["warnings"]
    assert scores["ndcg@10"] > result.summary["baseline"]["test"]["ndcg@10"] + 0.05
    assert result.summary["comparison"]["gate"]["holds"]
    assert replay(str(result.folder)).difference is None
    Path("clicks.csv").write_text("\n".join(Path("clicks.csv").read_text().split("\n")[:900]))
    assert "data changed: clicks.csv" in str(replay(str(result.folder)))

"""The keys and objectives that docs/migrating.md sends people to exist."""

import re
from pathlib import Path

from stages.objective import OBJECTIVES

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")


def last_columns(heading):
    """The code in the last cell of each row of the table that follows `heading`."""
    table = re.search(r"^\|---.*\n((?:\|.*\n)+)", PAGE.partition(heading)[2], re.M)[1]
    cells = (row.split("|")[-2] for row in table.splitlines())
    return [word for cell in cells for word in re.findall(r"`(.*?)`", cell)]


def test_the_example_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["ranker"].score(names["X"], names["y"], qid=names["qid"]) > 0.9


def test_the_settings_are_keys():
    from pipelines.config import bundled_settings

    keys = {word.partition("=")[0] for word in last_columns("## Settings")} - {".query"}
    assert len(keys) > 15
    assert keys <= bundled_settings().keys() | {"rounds"}


def test_the_objectives_exist():
    names = set(last_columns("| LightGBM's objective"))
    assert len(names) > 3
    assert names <= set(OBJECTIVES)

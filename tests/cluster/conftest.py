import numpy as np
import pytest

QUERIES, FEATURES = 60, 6


def letor_lines(seed, sizes):
    rng = np.random.default_rng(seed)
    lines = []
    for query, size in enumerate(sizes):
        for row in rng.normal(size=(size, FEATURES)):
            label = int(np.clip(row[0] + row[1] * row[2] + rng.normal() + 1, 0, 3))
            cells = " ".join(f"{index + 1}:{value:.4f}" for index, value in enumerate(row))
            lines.append(f"{label} qid:{seed * 1000 + query} {cells}\n")
    return lines


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Three training files. One query spans the first two, and the first query ends in the last."""
    folder = tmp_path_factory.mktemp("data")
    sizes = np.random.default_rng(0).integers(5, 30, QUERIES)
    lines, middle = letor_lines(1, sizes), sizes[:25].sum() + 2
    parts = [lines[2:middle], lines[middle:-100], lines[-100:] + lines[:2]]
    (folder / "train").mkdir()
    for number, part in enumerate(parts):
        (folder / "train" / f"{number}.txt").write_text("".join(part))
    (folder / "valid.txt").write_text("".join(letor_lines(2, sizes[:20])))
    (folder / "two.txt").write_text("".join(letor_lines(3, [40, 30])))
    return folder

import pytest

from experiments.benchmarks import objectives
from stages.model import model_digest
from stages.training import train


def test_every_variant_times_a_model_of_its_own_against_the_first(capsys, monkeypatch):
    models = []
    monkeypatch.setattr(objectives, "train", lambda *a, **k: models.append(train(*a, **k).model))
    objectives.main(["--workload=small", "--rows=300", "--rounds=2", "--repeats=1", "--device=cpu"])
    timed = models[1::2]
    assert [len(model.forest) for model in timed] == [2] * len(objectives.VARIANTS)
    assert len({model_digest(model) for model in timed}) == len(timed)
    assert all(len(model.forest.nodes) > 2 for model in timed)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == list(objectives.VARIANTS)
    first = float(rows[0][1])
    for _, ms, *_, times, _ in rows:
        # All three are printed to 0.01.
        rounding = 0.006 * (1 + first + float(times))
        assert float(times) * first == pytest.approx(float(ms), abs=rounding)

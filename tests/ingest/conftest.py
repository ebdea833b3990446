import pytest

from stages.ingest import DataParams, read_test, read_train
from stages.objective import LabelRules

RANKING = LabelRules()


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def train(write, cpu):
    """Reads `content` as the training file."""

    def train(content, name="train.txt", rules=RANKING, **settings):
        return read_train(DataParams(train=write(name, content), **settings), cpu, rules)

    return train


@pytest.fixture
def later(write, cpu):
    """Reads `content` as a file to be scored by a model of `trained`."""

    def later(trained, content, name="test.txt", rules=None, **settings):
        params = DataParams(test=write(name, content), **settings)
        return read_test(trained.schema, params, cpu, rules)

    return later

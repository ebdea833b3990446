"""What the registry's errors show."""

import pytest

from pipelines.records.registry import Registry
from pipelines.records.tracking.process import TrackingError
from pipelines.records.tracking.tracker import RunStore
from stages.core.errors import UserError


def test_a_password_that_mlflow_quotes_stays_out_of_the_error(tmp_path, monkeypatch):
    uri = "http://user:swordfish@127.0.0.1:9"

    def refuse(*arguments, **named):
        raise TrackingError(f"API request to {uri}/api failed")

    monkeypatch.setattr(RunStore, "apply", refuse)
    with pytest.raises(UserError, match="API request to") as caught:
        Registry({"home": tmp_path, "tracking": {"uri": uri}}).version("models:/shop@live")
    assert "swordfish" not in str(caught.value)

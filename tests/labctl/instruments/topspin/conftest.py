import pytest

from labctl.instruments.topspin import data_set


@pytest.fixture(autouse=True)
def short_settling_time(monkeypatch):
    """A rejected data set otherwise costs the full time that a real console is given for its last writes."""
    monkeypatch.setattr(data_set, "SETTLING_S", 0.3)

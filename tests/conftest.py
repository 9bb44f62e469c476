import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

# Each worker and each command that a test starts gets one core, so their BLAS threads would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def pulse_cache(tmp_path_factory):
    """Keep compiled pulses out of the user's cache, in one directory for all workers, so that each is made once."""
    directory = tmp_path_factory.getbasetemp()
    os.environ.setdefault(
        "LABCTL_CACHE", str((directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory) / "cache")
    )


@pytest.fixture(scope="session")
def shared():
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "nmr-data").is_dir():
        pytest.skip("the measured data sets are not at ../shared")
    return directory


@pytest.fixture(scope="session")
def nmr_data(shared):
    return shared / "nmr-data"


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run `labctl ARGS...` in this process."""
    from labctl.cli import main

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["labctl", *map(str, args)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Skip a run's report, which takes most of its time."""
    monkeypatch.setattr("labctl.runs.report.run.write_report", lambda path, result: None)

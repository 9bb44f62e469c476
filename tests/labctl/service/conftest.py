import shutil
import sqlite3
from contextlib import closing

import pytest

from labctl.protocols import recognition
from labctl.settings.experiment import Experiment
from tests.labctl.service.client import ONE_CASE, RELEASED_QUEUE, make_zip, start_service
from tests.labctl.service.samples import write_three_spin_measurements


@pytest.fixture(scope="session")
def existing_run(tmp_path_factory):
    """A run made without the service, in the runs directory of `service`."""
    directory = tmp_path_factory.mktemp("runs") / "monday"
    return recognition.run(Experiment(case=ONE_CASE["case"]), directory, seed=ONE_CASE["seed"])


@pytest.fixture(scope="session")
def service(existing_run):
    with start_service(existing_run.directory.parent) as service:
        yield service


@pytest.fixture(scope="session")
def finished_job(service):
    return service.run_job(json=ONE_CASE)


@pytest.fixture(scope="session")
def released_service(tmp_path_factory):
    """A service on the runs directory that version 0.1.0 left when it was killed."""
    directory = shutil.copytree(RELEASED_QUEUE, tmp_path_factory.mktemp("released"), dirs_exist_ok=True)
    (directory / ".service").mkdir()
    (directory / "uploads/20270107-171211-fit-c5fdc69a/reference").mkdir()  # Git keeps no empty directory.
    (directory / "uploads").move_into(directory / ".service")
    with closing(sqlite3.connect(directory / ".service" / "queue.sqlite")) as database:
        database.executescript((RELEASED_QUEUE / "queue.sql").read_text(encoding="utf-8"))
    with start_service(directory) as service:
        yield service


@pytest.fixture(scope="session")
def three_spin_job(service, tmp_path_factory):
    """The analysis of a pure state and of an ambiguous one."""
    cases = {
        "pure": {(1, -1, 1): 1.0},
        "ambiguous": {(-1, 1, 1): 0.4, (1, 1, 1): 0.29, (1, -1, -1): 0.2, (-1, -1, 1): 0.1},
    }
    directory = write_three_spin_measurements(tmp_path_factory.mktemp("fluorine"), cases)
    job = service.run_job("/api/analyses", files={"file": ("fluorine.zip", make_zip(directory))})
    assert job["status"] == "done", job["error"]
    return job

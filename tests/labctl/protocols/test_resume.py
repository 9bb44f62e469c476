"""A run is killed without warning, again and again, and resumed each time."""

import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from itertools import count

import pytest

import labctl
from labctl.errors import InputError
from labctl.protocols.calibration import calibrate
from labctl.reservation import is_resumable
from labctl.settings.experiment import Experiment
from tests.labctl.protocols.calibrating import ROUTES, make_imperfections, serve_mock, write_virtual_instrument
from tests.virtual import TABLE_1

TIMEOUT_S = 120


class Cancelled(Exception):
    pass


@pytest.fixture(autouse=True)
def no_reports(no_report, monkeypatch):
    monkeypatch.setattr("labctl.runs.report.calibration.render_calibration_page", lambda *_, **__: "")


@contextmanager
def prepare_calibrated_experiment(route, directory):
    """Yield an experiment file on a calibrated instrument, and the mock if there is one."""
    imperfections = make_imperfections(["13C offset"])
    context = (
        nullcontext((write_virtual_instrument(directory, imperfections), None))
        if route == "virtual"
        else serve_mock(route, directory, imperfections)
    )
    with context as (path, mock):
        calibrate(path, "formate", directory / "calibration", seed=1)
        (directory / "experiment.toml").write_text(f'instrument = "{path.name}"')
        yield directory / "experiment.toml", mock


def snapshot_raw_files(run):
    """Return what tells each finished file from a changed or rewritten one."""
    files = (path for path in run.glob("raw/**/*") if path.is_file())
    return {path.relative_to(run): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def read_fids(run):
    return {path.parent.name: path.read_bytes() for path in run.glob("raw/*/fid")}


def make_command(experiment, run):
    resume = ["--resume"] * is_resumable(run)
    return [sys.executable, "-m", "labctl", "run", experiment, "--out", run, *resume, "--seed", "4", "--json"]


def kill_once(experiment, run, rng, stride):
    """Kill the run a random while after it has got some way further. Return whether it was still going."""
    target_count, deadline = len(read_fids(run)) + rng.randrange(stride), time.monotonic() + TIMEOUT_S
    with subprocess.Popen(make_command(experiment, run), stdout=subprocess.DEVNULL) as process:
        try:
            if rng.random() < 0.15:  # Also while it starts, connects, or retraces its steps.
                time.sleep(rng.uniform(0, 2))
            else:
                while (
                    len(list(run.glob("raw/*"))) <= target_count
                    and process.poll() is None
                    and time.monotonic() < deadline
                ):
                    time.sleep(0.002)
                time.sleep(rng.uniform(0, 0.1))
            status = process.poll()
        finally:
            process.kill()
    assert status in (None, 0)
    return status is None


def kill_and_resume(directory, route, kill_count, stride):
    rng = random.Random(route)
    with prepare_calibrated_experiment(route, directory) as (experiment, mock):
        for run in (directory / f"run{number}" for number in count()):
            played_before, finished = len(getattr(mock, "played", ())), {}
            while kill_count and not (run / "run.h5").exists():
                kill_count -= kill_once(experiment, run, rng, stride)
                assert finished.items() <= snapshot_raw_files(run).items()
                finished = snapshot_raw_files(run)
            output = json.loads(subprocess.check_output(make_command(experiment, run)))
            assert [case["patterns"] for case in output["cases"]] == TABLE_1
            assert finished.items() <= snapshot_raw_files(run).items() and not list(run.glob("pending/*"))
            if route == "virtual":
                assert read_fids(run) == read_fids(
                    labctl.run(experiment, run.with_suffix(".unbroken"), seed=4).directory
                )
            elif route != "visa":  # A console goes on without us, and what it finished is fetched, not played again.
                assert sorted((one / "fid").read_bytes() for one in mock.played[played_before:]) == sorted(
                    read_fids(run).values()
                )
            if not kill_count:
                return


def test_two_kills_lose_and_change_nothing(tmp_path):
    kill_and_resume(tmp_path, "virtual", kill_count=2, stride=10)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["virtual", *ROUTES])
def test_twenty_kills_lose_change_and_repeat_nothing(tmp_path, route):
    kill_and_resume(tmp_path, route, kill_count=20, stride=7 if route == "visa" else 3)


def test_resuming_with_changed_settings_is_refused(tmp_path):
    def cancel_run(progress):
        if progress.done == 2:
            raise Cancelled

    with prepare_calibrated_experiment("virtual", tmp_path) as (experiment, _):
        run, instrument = tmp_path / "run", str(tmp_path / "virtual.toml")
        with pytest.raises(Cancelled):
            labctl.run(experiment, run, listener=cancel_run)
        before = snapshot_raw_files(run)
        with pytest.raises(InputError, match="another protocol"):
            labctl.run(Experiment(instrument=instrument, scans=4), run, resume=True)
        calibrate(instrument, "formate", tmp_path / "again", seed=2)
        with pytest.raises(InputError, match="calibration"):
            labctl.run(experiment, run, resume=True)
    assert before and snapshot_raw_files(run) == before

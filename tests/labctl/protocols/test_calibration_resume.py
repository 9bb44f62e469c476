"""Resuming an interrupted calibration."""

import shutil

import pytest

from labctl.errors import InputError
from labctl.protocols.calibration import calibrate, get_resume_error
from labctl.settings.calibration import current_calibration, get_calibration_directory
from labctl.settings.instruments import load_instrument
from tests.labctl.protocols.calibrating import (
    ROUTES,
    assert_recovered,
    make_imperfections,
    no_calibration_page,  # noqa: F401
    serve_mock,
    write_virtual_instrument,
)
from tests.virtual import FORMATE

pytestmark = pytest.mark.usefixtures("no_calibration_page")

IMPERFECTIONS = make_imperfections(["1H receiver", "13C phase"])


def interrupt_calibration(path, out, data_set_count, **options):
    """Run a fast calibration until `data_set_count` data sets are complete."""

    def raise_interrupt(progress):
        if len(list(out.glob("raw/*"))) >= data_set_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="--resume finishes the calibration"):
        calibrate(path, "formate", out, preset="fast", listener=raise_interrupt, **options)


def get_modification_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("raw/*/fid")}


def test_resumed_calibration_equals_an_uninterrupted_one(tmp_path, cli):
    path, out = write_virtual_instrument(tmp_path, IMPERFECTIONS), tmp_path / "out"
    other_path = shutil.copy(path, tmp_path / "other.toml")
    expected = calibrate(other_path, "formate", tmp_path / "whole", seed=3, preset="fast").calibration
    interrupt_calibration(path, out, 9, seed=3)
    interrupt_calibration(path, out, 30, resume=True)
    acquired, started = get_modification_times(out), (out / "start.toml").read_text()
    assert "add --resume" in cli("calibrate", path, "--sample", "formate", "--out", out).err
    assert cli("calibrate", path, "--sample", "formate", "--out", out, "--resume").status == 0
    calibration = current_calibration(path, "formate")
    assert calibration.model_copy(update={"date": expected.date}) == expected
    assert str(calibration.date) in started and get_modification_times(out).items() > acquired.items()
    assert calibrate(path, "formate", out, resume=True).calibration == calibration
    assert len(list(get_calibration_directory(path, FORMATE).glob("*.toml"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_calibration_resumes_on_each_back_end(tmp_path, route):
    with serve_mock(route, tmp_path / "mock", IMPERFECTIONS) as (path, _):
        interrupt_calibration(path, tmp_path / "out", 12)
        acquired = get_modification_times(tmp_path / "out")
        calibration = calibrate(path, "formate", tmp_path / "out", resume=True).calibration
        assert_recovered(
            calibration, load_instrument(path), IMPERFECTIONS, relaxation_tolerance=0.1, phase_tolerance_deg=3
        )
    assert get_modification_times(tmp_path / "out").items() > acquired.items()


def test_resuming_is_refused_if_anything_changed(tmp_path):
    path, out = write_virtual_instrument(tmp_path, IMPERFECTIONS), tmp_path / "out"
    interrupt_calibration(path, out, 1, seed=3)
    assert get_resume_error(path, "formate", out) is None
    assert "another sample" in get_resume_error(path, "chloroform", out)
    assert "another seed" in get_resume_error(path, "formate", out, seed=4)
    assert "another preset" in get_resume_error(path, "formate", out, preset="paper")
    calibrate(path, "formate", tmp_path / "later", preset="fast")
    assert "a later calibration has been stored" in get_resume_error(path, "formate", out)
    write_virtual_instrument(tmp_path, make_imperfections())
    with pytest.raises(InputError, match="another instrument"):
        calibrate(path, "formate", out, resume=True)
    assert len(get_modification_times(out)) == 1


def test_only_a_calibrations_directory_is_resumed(tmp_path):
    path = write_virtual_instrument(tmp_path, IMPERFECTIONS)
    with pytest.raises(InputError, match="nothing to resume"):
        calibrate(path, "formate", tmp_path / "mistyped", resume=True)
    interrupt_calibration(path, tmp_path / "out", 1)
    (tmp_path / "run").mkdir()
    shutil.copy(tmp_path / "out" / "settings.toml", tmp_path / "run")
    with pytest.raises(InputError, match="holds no calibration"):
        calibrate(path, "formate", tmp_path / "run", resume=True)
    assert not (tmp_path / "mistyped").exists() and not (tmp_path / "run" / "raw").exists()

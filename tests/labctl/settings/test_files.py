from pathlib import Path

import pytest

from labctl.errors import InputError
from labctl.settings.experiment import Experiment, Protocol
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import load_sample
from labctl.settings.setup import Setup

DATA = Path(__file__).parents[3] / "data"
MANUAL = (Path(__file__).parents[1] / "protocols/manual.toml").read_text()
CLEAN = 'sample = "formate"\npreparation = "temporal"\nscans = { 1H = 2, 13C = 4 }\n[[case]]\nw = -1\ncue = [-1, 0]\n'


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        b"# 10 \xb5s\n" + CLEAN.encode(),
        CLEAN.upper().encode(),
        CLEAN.lower().encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "saved.toml").write_bytes(saved)
    assert Setup.resolve(tmp_path / "saved.toml", 1) == Setup.resolve(tmp_path / "clean.toml", 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('smaple = "formate"', "unknown key 'smaple'; the nearest known one is 'sample'"),
        ("ramp = { duration = 5 }", "ramp: unknown key 'duration'; the nearest known one is 'duration_ms'"),
        ("ramp = { steps = 0 }", "ramp.steps: input should be greater than or equal to 1"),
        ("ramp = { peak_hz = nan }", "ramp.peak_hz"),
        ('ramp = "fast"', 'ramp: expected "paper"'),
        ("ds = 2", "unknown key 'ds'; expected one of "),
        ("scans = { 1H = 1, 31P = 4 }", "scans: unknown key '31P'"),
        ("scans = { 1H = 1, 13C = -1 }", "scans.13C: input should be greater"),
        ("scans = { 1H = 1 }", "scans.13C is missing"),
        ("scans = { 1H = 0, 13C = 1 }", "at least one scan"),
        ("[[case]]\nw = 2\ncue = [1, 0]", "case.1.w: input should be -1 or 1"),
        ("[[case]]\nw = 1\ncue = [1, 0, 1]", "case.1.cue"),
        ("[[case]]\nw = 1", "case.1.cue is missing"),
        ("[case]\nw = 1\ncue = [1, 0]", "in double brackets"),
        ('[[case]]\nw = 1\ncue = [1, 0]\ninstrument = "virtual"', "above its first"),
        ("", "holds no settings"),
        ("recycle_s = 1,5", "line 1.*decimal points"),
        ('sample = "formiate"', r"neither built in \(formate, chloroform, dimethyl phosphite\) nor a file"),
        ('instrument = "lab.toml"', "lab.toml"),
        ('sample = { name = "x", j_hz = 200, 1H = { t1_s = 1, t2_s = 130 }, 13C = {} }', "sample.1H: t2_s"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml: .*{cause}"):
        Setup.resolve(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ((DATA / "instruments/manual.toml").read_text("utf-8"), "is missing, and so is .*limits.rf_duty.*1H.mhz"),
        (MANUAL.replace("100.6128", "400.13"), "13C.mhz is 400.13; expected about 100.6"),
        (MANUAL.replace("13C", "13N"), "unknown key '13N'"),
        ('kind = "virtual"\nlimits.gradient_percent = 0.8', "runs from 0 to 100"),
    ],
)
def test_mistakes_in_an_instrument_file_are_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        load_instrument(tmp_path / "mine.toml")


def test_chloroform_asks_for_its_relaxation_times():
    with pytest.raises(InputError, match="t1_s"):
        _ = Setup.resolve(Experiment(sample="chloroform")).recycle_s


def test_stored_defaults_of_release_0_1_equal_the_resolved_ones():
    ramp = {"duration_ms": 50, "steps": 100, "peak_hz": 600}
    stored = Protocol.model_validate({"ramp": ramp, "scans": {"1H": 1, "13C": 16}})
    assert Setup.resolve(Experiment()).protocol == stored


def test_settings_survive_their_own_file(tmp_path):
    setup = Setup.resolve(DATA / "experiments/full_cues.toml")
    (tmp_path / "settings.toml").write_text(setup.to_toml())
    assert Setup.load(tmp_path / "settings.toml") == setup


@pytest.mark.parametrize("name", ["formate", "dimethyl-phosphite"])
def test_the_example_sample_is_the_built_in_one(name):
    assert load_sample(DATA / f"samples/{name}.toml") == load_sample(name)

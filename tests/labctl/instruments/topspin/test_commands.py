import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from labctl.errors import InputError
from labctl.instruments.mocks.detune import detuned
from labctl.instruments.mocks.topspin.faults import FAULTS
from labctl.instruments.topspin import script
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import SIGNS, make_default_tables
from labctl.spin_system import ISOTOPES
from tests.labctl.instruments.samples import THREE_ISOTOPES
from tests.labctl.instruments.topspin.console import ROUTES, serve_console

EXAMPLES = Path(__file__).parents[4] / "data" / "instruments"
DEFAULT_TABLES = make_default_tables(["1H", "13C"])
both_routes = pytest.mark.parametrize("route", ROUTES)


@both_routes
def test_a_mock_in_its_own_process_passes_the_check(tmp_path, cli, route):
    command = [sys.executable, "-m", "labctl", "mock", "topspin", "--out", tmp_path, "--route", route, "--json"]
    with subprocess.Popen([*command, "--detune", "1"], stdout=subprocess.PIPE) as mock:
        try:
            result = cli("check", json.loads(mock.stdout.readline())["instrument"], "--json")
        finally:
            mock.terminate()
    assert (result.json["kind"], result.json["simulated"]) == ("topspin", True)
    assert f"{route} route" in "".join(result.json["findings"])
    assert not list(tmp_path.glob("topspin/data/labctl_*/*/fid"))
    assert mock.returncode == 0 or sys.platform == "win32"


def test_a_restarted_mock_writes_the_same_file_and_a_second_one_is_refused(tmp_path, cli):
    with serve_console(tmp_path) as mock:
        first = mock.path.read_text()
        assert cli("check", mock.path).status == 0
        assert "already serving" in cli("mock", "topspin", "--out", tmp_path).err
    with serve_console(tmp_path) as mock:
        assert mock.path.read_text() == first


def test_the_mock_keeps_a_file_that_it_did_not_write(tmp_path, cli):
    (tmp_path / "instrument.toml").write_text("mine")
    assert "no mock wrote this file" in cli("mock", "topspin", "--out", tmp_path).err
    assert (tmp_path / "instrument.toml").read_text() == "mine"


def test_the_help_lists_the_faults_and_a_wrong_one_is_refused(tmp_path, cli):
    assert ",".join(FAULTS) in re.sub(r"\s", "", cli("mock", "topspin", "--help").out)
    assert "'fire' is not one of early-return" in cli("mock", "topspin", "--out", tmp_path, "--fault", "fire").err


def test_detuning_is_seeded_and_draws_both_values_of_each_sign():
    imperfections = [detuned(seed) for seed in range(20)]
    assert imperfections[3] == detuned(3)
    for isotope in ISOTOPES:
        assert all(0.05 <= abs(1 / each.rf_scale[isotope] - 1) <= 0.15 for each in imperfections)
        assert {each.weak_phase_deg[isotope] // 90 for each in imperfections} == {-2, -1, 0, 1}
        assert all(10 <= abs(each.drift_hz[isotope]) <= 30 for each in imperfections)
        assert all({each.get_sign(isotope, sign) for each in imperfections} == {-1, 1} for sign in SIGNS)


@both_routes
def test_only_a_mock_takes_the_mock_clock(tmp_path, cli, route):
    with serve_console(tmp_path, route) as mock:
        mock.topspin.is_mock = False
        assert "this TopSpin is not a mock" in cli("check", mock.path).err
        mock.edit_file(mock_clock=False)
        assert cli("check", mock.path, "--json").json["simulated"] is False


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"templates": {"1H": "topspin/data/templates/2", "13C": "x"}}, "NUC1 is '13C', not '1H'"),
        ({"templates": {"1H": "topspin/data/templates", "13C": "x"}}, "no acqu file"),
        ({"1H": DEFAULT_TABLES["1H"] | {"mhz": 400.13}}, "BF1 is 200.13 MHz"),
        ({"1H": DEFAULT_TABLES["1H"] | {"power_w": 80}}, "above max_power_w"),
        ({"installation": "nowhere"}, "correct installation"),
        ({"data": "nowhere"}, "correct data"),
        ({"data": "a\nzg"}, "data: string should match"),
    ],
)
def test_check_names_what_is_wrong(tmp_path, cli, changes, message):
    with serve_console(tmp_path) as mock:
        mock.edit_file(**changes)
        result = cli("check", mock.path)
    assert (result.status, len(result.err.splitlines())) == (1, 1)
    assert message in result.err
    assert not mock.topspin.played


def test_check_covers_three_channels_and_names_a_missing_one(tmp_path, cli):
    sample = tmp_path / "amide.toml"
    sample.write_text(tomli_w.dumps(THREE_ISOTOPES.model_dump(exclude_none=True)))
    with serve_console(tmp_path, sample=sample) as mock:
        assert cli("check", mock.path, "--sample", sample).out.count("template is routed correctly") == 3
        assert "needs a 31P channel" in cli("check", mock.path, "--sample", "dimethyl-phosphite").err
        mock.edit_file(templates={"1H": "topspin/data/templates/1", "13C": "topspin/data/templates/2"})
        assert "templates.15N is missing" in cli("check", mock.path, "--sample", sample).err
    assert not mock.topspin.played


def test_a_2d_template_is_refused(tmp_path, cli):
    with serve_console(tmp_path) as mock:
        acqu = tmp_path / "topspin/data/templates/2/acqu"
        acqu.write_text(acqu.read_text().replace("PARMODE= 0", "PARMODE= 1"))
        assert "13C template must be a 1D" in cli("check", mock.path).err


def test_check_says_how_to_start_the_script(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(script, "AGENT_START_TIMEOUT_S", 0)
    with serve_console(tmp_path, "script") as mock:
        pass
    assert "xpy labctl_agent" in cli("check", mock.path).err
    assert (mock.topspin.nmr_directory / "py/user/labctl_agent.py").is_file()


def test_check_takes_virtual_and_manual_instruments(tmp_path, cli):
    assert "no hardware is involved" in cli("check", "virtual").out
    manual = tmp_path / "manual.toml"
    manual.write_text(tomli_w.dumps({"kind": "manual", **DEFAULT_TABLES}))
    assert "the limits allow the paper's ramp" in cli("check", manual).out
    manual.write_text(manual.read_text().replace("long_pulse_ms = 200.0", "long_pulse_ms = 20"))
    assert "the paper's ramp would be refused" in cli("check", manual).out


@pytest.mark.parametrize(("name", "route"), [("topspin.toml", "api"), ("topspin-script.toml", "script")])
def test_an_example_is_refused_until_it_is_filled_in(tmp_path, name, route):
    with pytest.raises(InputError, match="is missing"):
        load_instrument(EXAMPLES / name)
    text = (EXAMPLES / name).read_text().replace("# max_power_w = { 1H = , 13C = }", "max_power_w = {1H=1, 13C=1}")
    text = text.replace("# mhz =", "mhz = 400", 1).replace("# mhz =", "mhz = 100")
    text = text.replace("# gradient_percent =", "gradient_percent = 50")
    (tmp_path / name).write_text(re.sub(r"(?m)^# (\w+) =(?= *(#|$))", r"\1 = 1", text))
    instrument = load_instrument(tmp_path / name)
    assert (instrument.route, instrument.simulated) == (route, False)

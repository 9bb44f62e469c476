"""The script that acquires a list of experiments by one command, and its sheet."""

import json
import shutil
import subprocess
import tomllib

import pytest

from analysis.readers import read_signal
from labctl.errors import InstrumentError
from labctl.files import write_texts
from labctl.instruments.mocks.topspin import MockTopSpin
from labctl.instruments.mocks.topspin.jython import ScriptInterpreter
from labctl.instruments.topspin.batch import SCRIPT_FILE, SHEET_FILE, TABLE_FILE, BatchEntry, render_batch_files
from labctl.settings.instruments.virtual import HardwareImperfections, VirtualInstrument
from pulseprograms.bruker import write_program
from tests.labctl.instruments.samples import FORMATE, THREE_ISOTOPES
from tests.labctl.instruments.topspin.console import make_recall, make_thermal, serve_console

NOISELESS = HardwareImperfections.model_validate({"noise": 0})
ACQUISITIONS = [make_thermal("1H"), make_thermal("13C"), make_recall((-1, 0)), make_recall((0, 1), "13C")]
# TopSpin's commands for a real Jython, forwarded to the mock's API server.
JYTHON_COMMANDS = """
import json, os, socket, sys
from java.lang import *
home, port, sys.argv = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
sys.registry["XWINNMRHOME"], sys.registry["labctl.mock"] = home, "yes"
WAIT_TILL_DONE, NO_WAIT_TILL_DONE, current = 1, 0, ["templates", "1", "1", home + "/data"]
def send_request(verb, data_set, *rest):
    connection = socket.create_connection(("127.0.0.1", port))
    path = os.path.join(data_set[3], data_set[0], data_set[1], "pdata", "1")
    connection.sendall(json.dumps([verb, path] + list(rest)) + "\\n")
    reply = connection.makefile().readline()
    connection.close()
    return json.loads(reply)
def RE(data_set):
    if send_request("open", data_set): current[:] = data_set
def CURDATA(): return current
def GETPAR(name): return send_request("get", current, name)
def PUTPAR(name, text): send_request("launch", current, name.replace(" ", "").lower() + " " + text)
def XCMD(command, wait): send_request("launch", current, command, bool(wait))
def SHOW_STATUS(message): pass
def CONFIRM(title, message): return 1
def MSG(message, title): print json.dumps(message)
ERRMSG = MSG
execfile(sys.argv[0])
"""


def write_batch(directory, acquisitions=ACQUISITIONS, sample=FORMATE, title="case"):
    config = VirtualInstrument().make_config(sample)
    entries = [
        BatchEntry(write_program(one, config), f"{title} {n}", one.duration_s) for n, one in enumerate(acquisitions, 1)
    ]
    write_texts(directory, render_batch_files(entries, config, "Analyze."))
    return directory / SCRIPT_FILE


def read_fids(directory):
    return {path.parent.name: path.read_bytes() for path in directory.glob("nmr/*/fid")}


@pytest.mark.parametrize("version", ["4.3", "3.6"])
def test_the_script_acquires_what_the_driver_acquires(tmp_path, version):
    mock = MockTopSpin(tmp_path / "mock", NOISELESS, version=version, faults=["dropped-parameter", "late-status@2"])
    assert "All 4 experiments" in mock.run_script(write_batch(tmp_path / "batch"), "2", "1")[0]
    with serve_console(tmp_path / "driven", "api", NOISELESS, version=version) as driven:
        expected = {
            str(n): (driven.acquire_data_set(one, str(n)) / "fid").read_bytes() for n, one in enumerate(ACQUISITIONS, 1)
        }
    assert read_fids(tmp_path / "batch") == expected
    assert mock.topspin.commands == ["zg"] * 4


def test_three_channels_run_from_the_command_line(tmp_path, cli):
    script = write_batch(tmp_path, [make_thermal(isotope) for isotope in THREE_ISOTOPES.isotopes], THREE_ISOTOPES)
    mock = MockTopSpin(tmp_path / "mock", sample=THREE_ISOTOPES)
    mock.run_script(script, *(str(mock.directory / f"topspin/data/templates/{n}") for n in (3, 1, 2)))
    assert [read_signal(tmp_path / "nmr" / str(n)).isotope for n in (1, 2, 3)] == ["1H", "13C", "15N"]
    result = cli("mock", "topspin", "--out", tmp_path / "other", "--xpy", write_batch(tmp_path / "formate"))
    assert (result.status, len(read_fids(tmp_path / "formate"))) == (0, 4)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        ("SPW 1", "Experiment 3 .* SPW 1 is 20, beyond the limit long_pulse_hz"),
        ("PLW 1", "PLW 1 is 160, beyond the limit max_power_w"),
        ("GPZ 2", "GPZ 2 is 95, beyond the limit gradient_percent"),
        ("D 1", "D 1 is 0.1, beyond the limit min_recycle_s"),
        ("TD0", "TD0 is 2, not 1"),
        ("SPNAM 2", "SPNAM 2 is Crp60, not lc_shape"),
    ],
)
def test_a_stale_value_in_any_experiment_is_refused_before_the_first_rf(tmp_path, monkeypatch, refused, message):
    mock = MockTopSpin(tmp_path / "mock")
    put = mock.topspin.set_parameter
    monkeypatch.setattr(
        mock.topspin, "set_parameter", lambda path, name, text: name == refused or put(path, name, text)
    )
    with pytest.raises(InstrumentError, match=message):
        mock.run_script(write_batch(tmp_path))
    assert not mock.topspin.commands


def test_a_value_changed_while_an_experiment_is_queued_is_refused(tmp_path, monkeypatch):
    def start_and_edit(data_set, wait):
        mock.topspin.set_parameter(tmp_path / "nmr" / "3", "SPW 1", "20")
        start(data_set, wait)

    mock = MockTopSpin(tmp_path / "mock")
    start = mock.topspin.start_acquisition
    monkeypatch.setattr(mock.topspin, "start_acquisition", start_and_edit)
    with pytest.raises(InstrumentError, match="SPW 1 is 20, beyond"):
        mock.run_script(write_batch(tmp_path))
    assert [path.name for path in mock.topspin.played] == ["1", "2"]


@pytest.mark.parametrize(
    ("version", "fault", "message"),
    [
        ("4.3", "stopped", "stopped at the console"),
        ("3.6", "halted", "stopped after 1 of 2 scans"),
        ("4.3", "overflow", "Lower receiver_gain of 1H"),
        ("3.6", "full-disk", "fid is incomplete"),
    ],
)
def test_a_failure_ends_the_queue_and_the_same_command_continues_it(tmp_path, version, fault, message):
    mock, script = MockTopSpin(tmp_path / "mock", version=version, faults=[f"{fault}@3"]), write_batch(tmp_path)
    script.write_text(script.read_text().replace("STATUS_TIMEOUT_S = 10.0", "STATUS_TIMEOUT_S = 0.5"))
    with pytest.raises(InstrumentError, match=f"Experiment 3 .*{message}"):
        mock.run_script(script)
    assert mock.topspin.commands == ["zg", "zg", "zg", "stop"]
    mock.run_script(script)
    assert [path.name for path in mock.topspin.played] == ["1", "2", "3", "3", "4"]
    assert read_signal(tmp_path / "nmr" / "3").scan_count == 2
    assert (tmp_path / "nmr_rejected" / "1" / "audita.txt").is_file()


@pytest.mark.parametrize(
    ("arguments", "pattern", "old", "new", "message"),
    [
        (["1"], TABLE_FILE, "", "", "Add a template with NUC1 = 13C"),
        (["1", "9"], TABLE_FILE, "", "", "templates.9 is not a 1D data set"),
        (["1", "1"], TABLE_FILE, "", "", "Two templates have NUC1 = 1H"),
        ([], TABLE_FILE, "end\n", "", "missing or incomplete"),
        ([], "pp/user/*", "p21=50m", "p21=900m", "was edited"),
    ],
)
def test_wrong_arguments_and_damaged_files_are_refused(tmp_path, arguments, pattern, old, new, message):
    mock, script = MockTopSpin(tmp_path / "mock"), write_batch(tmp_path)
    for path in tmp_path.glob(pattern):
        path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InstrumentError, match=message):
        mock.run_script(script, *arguments)
    assert not mock.topspin.commands


def test_files_with_windows_line_ends_still_run(tmp_path):
    script = write_batch(tmp_path / "batch")
    for path in filter(lambda path: path.is_file(), script.parent.rglob("*")):
        path.write_text(path.read_text(), newline="\r\n")
    MockTopSpin(tmp_path / "mock").run_script(script)
    assert len(read_fids(script.parent)) == 4


def test_a_simulated_probes_powers_run_only_on_the_mock_and_only_once_confirmed(tmp_path):
    script = write_batch(tmp_path)
    with serve_console(tmp_path / "mock") as mock:
        interpreter = ScriptInterpreter(mock.topspin, tmp_path / "mock/topspin/data/templates/1", confirms=False)
        interpreter.run_script(script, ["1", "2"])
        assert not interpreter.errors
        mock.topspin.is_mock = False
        interpreter.run_script(script, ["1", "2"])
        assert "NOT FOR HARDWARE" in interpreter.errors[0]
        assert "zg" not in mock.topspin.commands


def test_the_sheet_states_constants_once_and_rebuilds_every_parameter(tmp_path):
    acquisitions = [*ACQUISITIONS, make_recall((1, 0)), make_thermal("1H", scan_count=8)]
    sheet = write_batch(tmp_path, acquisitions, title="a|b\n<i>").with_name(SHEET_FILE).read_text()
    constants, templates, experiments = (
        [
            [cell.strip() for cell in line.replace("\\|", "").split("|")[1:-1]]
            for line in section.splitlines()[4:]
            if line
        ]
        for section in sheet.split("## ")[1:]
    )
    assert sheet.count("| D 1 |") + sheet.count("D 1 =") == 1
    assert experiments[2][:4] == ["3", r"ab \<i\> 3", "1H", "0:00:42"]
    config = VirtualInstrument().make_config(FORMATE)
    for acquisition, (*_, isotope, _, changes) in zip(acquisitions, experiments, strict=True):
        values = dict(constants) | {name: columns[isotope == "13C"] for name, *columns in templates}
        values |= dict(change.split(" = ") for change in changes.split(", ") if change)
        for name, value in write_program(acquisition, config).parameters.items():
            if name.startswith(("PLW", "SPW")):
                assert name not in values
            else:
                assert value == (values[name] if isinstance(value, str) else float(values[name].split()[0]))


def test_a_title_never_becomes_a_record(tmp_path):
    mock = MockTopSpin(tmp_path / "mock")
    mock.run_script(write_batch(tmp_path, ACQUISITIONS[:1], title="σ\nset\tPLW 1\t"))
    assert (tmp_path / "nmr/1/pdata/1/title").read_text() == "labctl ??set?PLW 1? 1\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("jython"), reason="Jython is not installed")
def test_the_script_runs_and_continues_in_jython(tmp_path):
    script = write_batch(tmp_path / "Müller")
    (tmp_path / "topspin.py").write_text(JYTHON_COMMANDS)
    with serve_console(tmp_path / "mock", "api", NOISELESS, faults=["stopped@3"]) as mock:
        port = tomllib.loads(mock.path.read_text())["url"].split(":")[1]
        command = ["jython", tmp_path / "topspin.py", mock.topspin.home, port, script, "1", "2"]
        first, second = (json.loads(subprocess.check_output(command, timeout=300)) for _ in range(2))
    assert first == "Experiment 3 (case 3): it was stopped at the console."
    assert second.startswith("All 4 experiments")
    MockTopSpin(tmp_path / "other", NOISELESS).run_script(write_batch(tmp_path / "cpython"))
    assert read_fids(script.parent) == read_fids(tmp_path / "cpython")

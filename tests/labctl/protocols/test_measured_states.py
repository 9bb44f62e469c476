"""`labctl analyze` on measured two-qubit spectra, and on what release 0.1.0 stored."""

import json
import shutil

import pytest
import tomli_w

import labctl

STATES = {"00": [[-1, -1]], "01": [[-1, 1]], "10": [[1, -1]], "11": [[1, 1]]}
REVERSED_FILES = ["01/P1", "01/P2", "10/P2", "11/P1"]


def get_patterns(result):
    return [case["patterns"] for case in result.to_json()["cases"]]


def analyze_chloroform(nmr_data, directory, labels, *, has_ground=True, **keys):
    def list_files(state):
        data = nmr_data / "spinsolve_csv" / f"chloroform13c_pps_{state}"
        return {label: [str(data / f"P{run}_{label[-1]}.csv") for run in range(3)] for label in labels}

    table = {
        "sample": "chloroform",
        "mhz": {"1H": 62.3750107, "13C": 15.6858599},
        "reference": {label: paths[0] for label, paths in list_files("00").items()},
        **({"ground": list_files("00")} if has_ground else {}),
        "case": [list_files(state) for state in STATES],
        **keys,
    }
    (directory / "measured.toml").write_text(tomli_w.dumps(table))
    return labctl.analyze(directory / "measured.toml", directory / "out")


def test_chloroform_from_1h(nmr_data, tmp_path):
    result = analyze_chloroform(nmr_data, tmp_path, ["1H"])
    assert get_patterns(result) == list(STATES.values())
    assert result.to_json()["simulated"] is False
    assert "that channel is unchecked" in result.report.read_text(encoding="utf-8")


@pytest.mark.usefixtures("no_report")
class TestMeasuredSets:
    def test_chloroform_with_13c_as_stored_names_the_reversed_files(self, nmr_data, tmp_path):
        result = analyze_chloroform(nmr_data, tmp_path, ["1H", "13C"])
        assert all(
            found in (expected, []) for found, expected in zip(get_patterns(result), STATES.values(), strict=True)
        )
        assert get_patterns(result)[:2] == [STATES["00"], []]
        reasons = " ".join(case.verdict.reason or "" for case in result.cases).replace("\\", "/")
        assert all(f"{name}_C.csv" in reasons for name in REVERSED_FILES)

    def test_chloroform_with_the_signs_stated(self, nmr_data, tmp_path):
        phases = {str(nmr_data / "spinsolve_csv" / f"chloroform13c_pps_{name}_C.csv"): 180 for name in REVERSED_FILES}
        assert get_patterns(analyze_chloroform(nmr_data, tmp_path, ["1H", "13C"], phase_deg=phases)) == list(
            STATES.values()
        )

    @pytest.mark.parametrize(
        ("keys", "expected"), [({}, [[]] * 4), ({"left_partner": {"1H": -1}}, list(STATES.values()))]
    )
    def test_the_line_assignment_is_never_assumed(self, nmr_data, tmp_path, keys, expected):
        assert get_patterns(analyze_chloroform(nmr_data, tmp_path, ["1H"], has_ground=False, **keys)) == expected

    @pytest.mark.parametrize(
        ("name", "expected"),
        [
            ("receiver-dead-time", [[[1, -1]], [[-1, 1], [1, -1]]]),
            ("measured-cnot", [STATES[state] for state in ("00", "01", "11", "10")]),
            ("shifted-lines", [[]]),
        ],
    )
    def test_shared_cases(self, shared, tmp_path, name, expected):
        assert get_patterns(labctl.analyze(shared / "cases" / name / "measurements.toml", tmp_path)) == expected


@pytest.mark.usefixtures("no_report")
class TestFormat1:
    @pytest.fixture
    def stored(self, shared, tmp_path):
        directory = shutil.copytree(shared / "released/format-1", tmp_path / "stored", copy_function=shutil.copyfile)
        for path in (directory, *directory.rglob("*")):
            path.chmod(0o755)
        return directory

    def assert_released_result(self, result, stored):
        released = json.loads((stored / "results.json").read_text())["cases"]
        assert get_patterns(result) == [case["patterns"] for case in released]
        for case, expected in zip(result.cases, released, strict=True):
            assert case.populations == pytest.approx(expected["populations"], abs=0.03)
        assert result.cases[1].tomography.superposition is True

    @pytest.mark.parametrize("source", ["run", "run/run.h5"])
    def test_it_is_analysed_again(self, stored, tmp_path, source):
        self.assert_released_result(labctl.analyze(stored / source, tmp_path / "out"), stored)

    def test_its_calibration_serves_a_new_run(self, stored, tmp_path):
        result = labctl.run(stored / "experiment.toml", tmp_path / "out", seed=1)
        self.assert_released_result(result, stored)
        assert result.calibration_age is not None

    def test_it_is_resumed_without_changing_its_raw_data(self, stored):
        run = stored / "run"
        for name in ("run.h5", "report.html", "measurements.toml"):
            (run / name).unlink()
        for name in ("case02_1h", "case02_zz_13c"):
            shutil.rmtree(run / "raw" / name)
        before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in run.glob("raw/*/fid")}
        self.assert_released_result(labctl.run(stored / "experiment.toml", run, resume=True), stored)
        assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in before}

import json
import re
import shutil

import h5py
import numpy as np
import pytest
import qutip

import labctl
from labctl.protocols.recognition.plan import Plan
from labctl.protocols.recognition.ramp_scheme import RampScheme
from labctl.simulation.ramp import simulate_ramp
from pulseprograms import preparations
from pulseprograms.sequence import CrusherGradient, Shape, Stage
from tests.labctl.protocols.test_recognition import make_setup
from tests.virtual import FORMATE, make_console, simulate_stages

BLANK = {"w": -1, "cue": [0, 0], "tomography": True}
CUED = {"w": 1, "cue": [0, 1], "tomography": True}
UNFINISHED = {"duration_ms": 2, "steps": 10, "peak_hz": 100}  # It leaves large coherences, and a turn of 72°.
QUIET = {"noise": 0.05}


def compute_fidelity(first, second):
    return qutip.fidelity(qutip.Qobj(first), qutip.Qobj(second)) ** 2


def parse_density(table):
    return np.array(table["real"]) + 1j * np.array(table["imag"])


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return labctl.run(make_setup(QUIET, case=[BLANK]), tmp_path_factory.mktemp("blank"))


def test_it_recovers_the_state_in_the_simulated_sample(blank):
    setup = blank.data.setup
    preparation = preparations.make_spatial_preparation(setup.spin_pair)
    scale = np.trace(simulate_stages(preparation) @ np.kron(np.diag([1, -1]), np.eye(2))).real
    final = simulate_stages(preparation + RampScheme(setup).make_anneal(setup.protocol.cases[0]))
    expected = np.eye(4) / 4 + (final - np.eye(4) / 4) / scale
    tomography = blank.to_json()["cases"][0]["tomography"]
    assert compute_fidelity(parse_density(tomography), expected) > 0.999
    assert tomography["superposition"] is True
    assert (tomography["overlap"], tomography["mixture_overlap"]) == pytest.approx((0.5807, 0.3984), abs=0.015)
    assert blank.cases[0].scans == 17 + 9 * 2 + 3 * 16


def test_it_is_in_the_report_and_the_run_file(blank, tmp_path):
    assert "pseudo-pure part of the sample" in blank.report.read_text(encoding="utf-8")
    assert "a superposition" in repr(blank)
    with h5py.File(blank.run) as file:
        stored = json.loads(file["cases"][()])[0]["tomography"]
    again = labctl.analyze(shutil.copy(blank.run, tmp_path), tmp_path / "out")
    assert again.to_json()["cases"][0]["tomography"] == stored


@pytest.mark.usefixtures("no_report")
class TestWithoutReport:
    @pytest.mark.parametrize(
        ("ramp", "preparation", "signs"),
        [
            (UNFINISHED, "spatial", ["1H receiver"]),
            *(
                pytest.param(ramp, preparation, signs, marks=pytest.mark.slow)
                for ramp in ("paper", "tuned", UNFINISHED)
                for preparation in ("spatial", "temporal")
                for signs in ([], ["receiver"])
            ),
        ],
    )
    def test_it_recovers_the_state_in_the_cues_frame(self, tmp_path, ramp, preparation, signs):
        cases = [CUED, BLANK | {"cue": [-1, 0]}]
        result = labctl.run(
            make_setup(QUIET | {"reversed": signs}, ramp=ramp, preparation=preparation, case=cases), tmp_path
        )
        for case in result.cases:
            schedule = result.data.setup.make_schedule(case.w, case.cue)
            ideal = simulate_ramp(FORMATE.spin_system, schedule, case.cue)
            assert compute_fidelity(case.tomography.tomogram.density, ideal) > 0.99

    def test_a_mixture_with_the_same_populations_is_told_apart(self, tmp_path, monkeypatch, blank):
        make_anneal = RampScheme.make_anneal
        monkeypatch.setattr(
            RampScheme, "make_anneal", lambda *args: (*make_anneal(*args), Stage("dephase", (CrusherGradient(0.6),)))
        )
        (mixed,) = labctl.run(make_setup(case=[BLANK]), tmp_path).cases
        assert mixed.verdict.patterns == blank.cases[0].verdict.patterns
        assert mixed.populations == pytest.approx(blank.cases[0].populations, abs=0.04)
        assert mixed.tomography.superposition is False and "a mixture" in mixed.tomography.summary

    def test_no_crush_follows_the_ramp(self):
        for readouts in Plan(make_setup(case=[BLANK])).make_tomography_readouts(0).values():
            kinds = [type(element) for element in readouts["1H"].sequences[0]]
            assert CrusherGradient not in kinds[kinds.index(Shape) :]

    def test_a_set_run_by_hand(self, tmp_path):
        export = labctl.program(labctl.Experiment(ramp="tuned", case=[BLANK]), tmp_path / "set")
        for number, program in enumerate(export.programs, 1):
            (directory := export.directory / f"nmr/{number}").mkdir(parents=True)
            make_console(reversed=["13C receiver"]).acquire_data_set(program, directory, np.random.default_rng(number))
        (case,) = labctl.analyze(export.directory, tmp_path / "out").cases
        assert case.tomography.superposition and case.tomography.estimates["overlap"].value == pytest.approx(
            0.92, abs=0.02
        )

    @pytest.mark.parametrize(
        ("pattern", "replacement", "reason"),
        [
            (r"\[case.tomography.yz\]\n.*\n", "", "all nine bases"),
            ("case01_xx_1h", "ref_1h", "no state fits"),
            (r"\[ground\]\n.*\n.*\n", "[left_partner]\n1H = 1\n", "pseudo-pure reference on both spins"),
        ],
    )
    def test_a_broken_set_gives_a_reason_and_keeps_its_verdict(self, tmp_path, blank, pattern, replacement, reason):
        path = shutil.copytree(blank.directory, tmp_path / "copy") / "measurements.toml"
        path.write_text(re.sub(pattern, replacement, path.read_text()))
        (case,) = labctl.analyze(path, tmp_path / "out").to_json()["cases"]
        assert reason in case["tomography"]["reason"] and case["tomography"]["real"] is None
        assert case["verdict"] == "recognized"

    @pytest.mark.slow
    def test_bad_shims_and_uneven_rf_still_give_a_state(self, tmp_path):
        imperfections = {"noise": 0.01, "rf_spread": 0.2, "shim_hz": 3}
        (case,) = labctl.run(make_setup(imperfections, ramp="tuned", case=[BLANK]), tmp_path).cases
        assert case.tomography.superposition and case.tomography.estimates["overlap"].value == pytest.approx(
            0.92, abs=0.03
        )

"""A compiled memory through calibration, the TopSpin driver and its mock."""

from itertools import product
from pathlib import Path

import pytest

import labctl
from labctl.settings.sample import load_sample
from labctl.spin_system import list_basis_states
from tests.labctl.protocols.calibrating import make_imperfections, no_calibration_page, serve_mock  # noqa: F401
from tests.labctl.protocols.compilation.reference import mask_hebbian_ground_states

SAMPLE = Path(__file__).parents[4] / "data/samples/iodotrifluoroethylene.toml"


@pytest.mark.slow
@pytest.mark.usefixtures("no_report", "no_calibration_page")
@pytest.mark.parametrize(
    ("route", "signs", "side"), [("api", ["phase", "receiver"], 1), ("script", ["offset"], -1)], ids=["api", "script"]
)
def test_three_spins_are_recalled_after_calibration(tmp_path, route, signs, side):
    imperfections, cues = make_imperfections(signs, side, ["19F"]), list(product((-1, 0, 1), repeat=3))
    with serve_mock(route, tmp_path / "mock", imperfections, sample=load_sample(SAMPLE)) as (path, _):
        labctl.calibrate(path, SAMPLE, tmp_path / "calibration")
        cases = [{"cue": cue} for cue in cues]
        experiment = labctl.Experiment(sample=str(SAMPLE), instrument=str(path), memory=["++-"], case=cases)
        result = labctl.run(experiment, tmp_path / "run").to_json()
    for cue, case in zip(cues, result["cases"], strict=True):
        assert case["patterns"] == list_basis_states(3)[mask_hebbian_ground_states(["++-"], cue)].tolist(), case[
            "reason"
        ]

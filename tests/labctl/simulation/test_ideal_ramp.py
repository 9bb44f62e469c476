import subprocess
import sys

import numpy as np
import pytest

from benchmarks.qutip_model import FORMATE, IDEAL_FORMATE
from labctl.settings.experiment import TABLE_1
from labctl.simulation.ramp import simulate_ramp
from labctl.simulation.states import compute_overlap, get_populations
from labctl.simulation.targets import make_target_state
from pulseprograms.ramps import make_linear_schedule


def compute_case_overlap(system, w, cue):
    return compute_overlap(simulate_ramp(system, make_linear_schedule(w), cue), make_target_state(w, cue))


@pytest.mark.parametrize(
    ("system", "cue", "populations", "overlap"),
    [
        (IDEAL_FORMATE, (-1, 0), [0.0051, 0.9882, 0.0033, 0.0034], 0.9882),
        (IDEAL_FORMATE, (0, -1), [0.0051, 0.0033, 0.9882, 0.0034], 0.9882),
        (IDEAL_FORMATE, (0, 0), [0.0158, 0.4842, 0.4842, 0.0158], 0.9685),
        (FORMATE, (-1, 0), [0.1574, 0.6380, 0.1606, 0.0439], 0.6380),
        (FORMATE, (0, -1), [0.1522, 0.1540, 0.6493, 0.0445], 0.6493),
        (FORMATE, (0, 0), [0.1016, 0.3984, 0.3984, 0.1016], 0.5807),
    ],
)
def test_ramp_matches_independently_computed_values(system, cue, populations, overlap):
    assert get_populations(simulate_ramp(system, make_linear_schedule(-1), cue)) == pytest.approx(populations, abs=1e-4)
    assert compute_case_overlap(system, -1, cue) == pytest.approx(overlap, abs=1e-4)


@pytest.mark.parametrize(("system", "expected"), [(IDEAL_FORMATE, 0.9842), (FORMATE, 0.631)])
def test_mean_overlap_of_table_1(system, expected):
    overlaps = [compute_case_overlap(system, case.w, case.cue) for case in TABLE_1]
    assert np.mean(overlaps) == pytest.approx(expected, abs=5e-4)


def test_two_spin_run_does_not_import_numba(tmp_path):
    script = (
        "import sys, labctl; labctl.run(labctl.Experiment(case=[dict(w=-1, cue=[-1, 0])]), sys.argv[1]);"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "run"], check=True)

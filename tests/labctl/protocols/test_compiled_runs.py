"""Compiled memories on the virtual spectrometer, from thermal equilibrium to the classification."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.errors import InstrumentError

DATA = Path(__file__).parents[3] / "data"
FLUORINES = str(DATA / "samples/iodotrifluoroethylene.toml")


def find_ground_states(memory, cue, gamma=0.25):
    """Minimise the paper's energy, with Hebb's weights, by trying every state."""
    patterns = np.array([[1 if symbol == "+" else -1 for symbol in pattern] for pattern in memory])
    states = np.array(list(product((-1, 1), repeat=len(cue))))
    energies = -((states @ patterns.T) ** 2).sum(axis=1) / (2 * len(cue)) - gamma * states @ cue
    return states[energies < energies.min() + 1e-9].tolist()


def test_the_three_spin_example_and_its_report(tmp_path):
    result = labctl.run(DATA / "experiments/three_spins.toml", tmp_path / "run", seed=1)
    cases = result.to_json()["cases"]
    assert [case["patterns"] for case in cases] == [find_ground_states(["++-"], case["cue"]) for case in cases]
    for case in result.cases:
        np.testing.assert_allclose(case.populations, case.prediction.populations, atol=0.06)
    assert "Stored patterns" in result.report.read_text(encoding="utf-8")
    again = labctl.analyze(shutil.copy(result.run, tmp_path), tmp_path / "again")
    assert again.to_json()["cases"] == cases


@pytest.mark.parametrize("sign", ["phase", "offset", "receiver"])
def test_a_reversed_sign_gives_no_wrong_pattern(tmp_path, no_report, sign):
    (tmp_path / "virtual.toml").write_text(f'kind = "virtual"\nreversed = ["{sign}"]')
    experiment = labctl.Experiment(
        sample=FLUORINES, instrument=str(tmp_path / "virtual.toml"), memory=["++-"], case=[{"cue": "+??"}], max_scans=4
    )
    try:
        assert labctl.run(experiment, tmp_path / "run", seed=1).cases[0].verdict.patterns in ((), ((1, 1, -1),))
    except InstrumentError:
        assert not list(tmp_path.glob("run/raw/case*"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("sample", "instrument", "memory"),
    [
        ("iodotrifluoroethylene", "virtual", ["++-"]),
        ("iodotrifluoroethylene", "virtual", ["++-", "-++"]),
        ("crotonic-acid", str(DATA / "instruments/virtual-400.toml"), ["++--", "++++"]),
    ],
    ids=["one pattern", "two patterns", "four spins"],
)
def test_every_cue_with_one_or_two_ground_states_is_recognized(tmp_path, no_report, sample, instrument, memory, seed):
    cues = [cue for cue in product((-1, 0, 1), repeat=len(memory[0])) if len(find_ground_states(memory, cue)) <= 2]
    keys = {"sample": str(DATA / f"samples/{sample}.toml"), "instrument": instrument, "memory": memory}
    result = labctl.run(labctl.Experiment(case=[{"cue": cue} for cue in cues], **keys), tmp_path, seed=seed)
    for cue, case in zip(cues, result.to_json()["cases"], strict=True):
        assert case["patterns"] == find_ground_states(memory, cue), case["reason"]

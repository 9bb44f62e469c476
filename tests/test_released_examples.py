"""The example experiments still give the Bruker text, waveforms and FIDs of release 0.1.0.

`released_examples.json` holds what that release gave. Comments and program names are free to change.
"""

import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import BUILT_IN
from pulseprograms.waveform import Transmitter, write_bursts

DATA = Path(__file__).parents[1] / "data"
RELEASED = json.loads(Path(__file__).with_name("released_examples.json").read_text())


def compute_program_digests(example):
    dry_run = labctl.dry_run(DATA / "experiments" / f"{example}.toml")
    digests = {}
    for acquisition, files in zip(dry_run.acquisitions, dry_run.files, strict=True):
        statements = [line for text in files.values() for line in text.splitlines() if line[:1] not in ("", ";")]
        digests[acquisition.name] = sha256("\n".join(statements).encode()).hexdigest()[:16]
    return digests


def compute_waveform_samples(path):
    """Return every 5,000th code of each acquisition's first burst, for both channels."""
    path.write_text('kind = "virtual"\nlimits.gradient_percent = 0')
    config = load_instrument(path).make_config(BUILT_IN["formate"])
    transmitter = Transmitter({"1H": 199.93, "13C": 50.53}, 10e6, 2e6, 1_000_000, 0.099)
    dry_run = labctl.dry_run(labctl.Experiment(instrument=str(path), case=[{"w": -1, "cue": [-1, 0]}]))
    bursts = {one.name: write_bursts(one.sequence, 0, config, transmitter)[0] for one in dry_run.acquisitions}
    return {name: burst.codes[:, 250::5000].ravel().tolist() for name, burst in bursts.items()}


def acquire_demo_samples(directory):
    """Return some early 1H samples of each case as real and imaginary parts, and the cases' populations."""
    cases = labctl.demo(directory, seed=1).to_json()["cases"]
    signals = [labctl.read_signal(directory / "raw" / f"case{number:02d}_1h") for number in range(1, 11)]
    samples = [signal.samples[0, 70:270:25].copy().view(float).round().tolist() for signal in signals]
    return samples, [np.round(case["populations"], 3).tolist() for case in cases]


@pytest.mark.parametrize("example", RELEASED["programs"])
def test_bruker_text_is_unchanged(example):
    assert compute_program_digests(example).items() >= RELEASED["programs"][example].items()


def test_waveforms_are_unchanged(tmp_path):
    samples = compute_waveform_samples(tmp_path / "no_gradients.toml")
    for name, expected in RELEASED["waveforms"].items():
        np.testing.assert_allclose(samples[name], expected, atol=1, err_msg=name)


def test_seeded_demo_is_unchanged(tmp_path):
    samples, populations = acquire_demo_samples(tmp_path / "demo")
    np.testing.assert_allclose(samples, RELEASED["demo_samples"], atol=0.002 * np.abs(samples).max())
    np.testing.assert_allclose(populations, RELEASED["demo_populations"], atol=0.04)

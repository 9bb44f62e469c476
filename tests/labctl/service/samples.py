"""Samples other than 1H and 13C, and the closed-form FIDs of a three-spin register."""

from itertools import product

import numpy as np
import tomli_w

from tests.analysis.readers.synthetic import write_bruker_data_set

LABELLED_PAIR = {
    "name": "a labelled pair",
    "j_hz": {"Ha-P": 205.0},
    "Ha": {"isotope": "1H", "t1_s": 4.0, "t2_s": 0.15},
    "P": {"isotope": "31P", "t1_s": 5.0, "t2_s": 0.1},
}
COUPLINGS_HZ = np.array([[0, 70, 48], [70, 0, -128], [48, -128, 0]])
OFFSETS_HZ = (600.0, 0.0, -600.0)
LABELS = ("F1", "F2", "F3")
THREE_SPINS = {
    "name": "three fluorines",
    "j_hz": {"F1-F2": 70.0, "F1-F3": 48.0, "F2-F3": -128.0},
    **{
        label: {"isotope": "19F", "ppm": 4 + offset_hz / 500, "t1_s": 5.0, "t2_s": 0.15}
        for label, offset_hz in zip(LABELS, OFFSETS_HZ, strict=True)
    },
}
STATES = list(product((-1, 1), repeat=3))


def compute_fid(populations, rng):
    """Each line's amplitude is the population with its spin at −1 less that at +1."""
    times_s, fid = np.arange(2048) / 2000, 0
    for (state, population), spin in product(populations.items(), range(3)):
        frequency_hz = OFFSETS_HZ[spin] + COUPLINGS_HZ[spin] @ state / 2
        fid = fid - state[spin] * population * np.exp((2j * np.pi * frequency_hz - 1 / 0.15) * times_s)
    return (1e6 * fid + rng.normal(0, 5e3, (len(times_s), 2)) @ [1, 1j]).round()


def write_three_spin_measurements(directory, cases):
    """Write the references, the FID of each of `cases` (name → populations by state), and `measurements.toml`."""
    rng = np.random.default_rng(1)
    controls = {"reference": {state: -sum(state) / 2 for state in STATES}, "ground": {STATES[0]: 1.0}}
    for name, populations in (controls | cases).items():
        write_bruker_data_set(directory / name, compute_fid(populations, rng), NUC1="<19F>")
    table = {"sample": THREE_SPINS, **{name: {"19F": name} for name in controls}}
    table["case"] = [{"name": name, "19F": name} for name in cases]
    (directory / "measurements.toml").write_text(tomli_w.dumps(table))
    return directory

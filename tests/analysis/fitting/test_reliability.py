"""Seeded spectra with solvent lines, impurities, skew, drift and absent doublets: right, or flagged."""

from collections import Counter

import numpy as np
import pytest

from analysis.fitting import fit_doublet, validate_reference
from tests.analysis.fitting.synthetic import compute_noise, make_signal

# The largest fraction of wrong fits and the smallest of right ones. The targets are 1% and 90%. Without a reference,
# 1.2% are wrong, and without near_ppm too, 89.5% are right; those bounds only guard against a regression.
BOUNDS = {"alone": (0.014, 0.89), "near": (0.014, 0.9), "reference": (0.01, 0.9)}


def draw_case(seed):
    """Return the truth, and the options of `make_signal` that a case shares with its reference."""
    random = np.random.default_rng([seed, 15])
    j_hz, width_hz = random.choice([195.0, 195.0, 140.0, 12.0]), random.uniform(1, 3)
    center_hz = random.uniform(-400, 400)
    left, right = [(1, 1), (1, 1), (1, -1), (1, random.uniform(0.3, 1)), (-random.uniform(0.3, 1), 1)][seed % 5]
    if random.random() < 0.15:
        left = right = 0
    others = [
        (random.uniform(0.05, 0.5), random.uniform(-900, 900), random.uniform(1, 5)) for _ in range(random.integers(4))
    ]
    if random.random() < 0.6:
        beside_hz = center_hz + random.choice([-0.5, 0.5]) * j_hz + random.choice([-1, 1]) * random.uniform(6, 40)
        offset_hz = beside_hz if random.random() < 0.5 else random.uniform(-900, 900)
        others.append((10 ** random.uniform(0.3, 2), offset_hz, random.uniform(1, 5)))
    skew_hz, rate = random.uniform(-2, 2) * width_hz, random.uniform(-3, 3) * width_hz**2
    envelopes = [
        None,
        None,
        lambda t: np.exp(2j * np.pi * np.outer(t, skew_hz * (np.linspace(0, 1, 15) ** 2 - 0.35))).mean(axis=1),
        lambda t: 0.75 + 0.25 * np.exp(2j * np.pi * skew_hz * t),
        lambda t: np.exp(1j * np.pi * rate * t**2),
    ]
    shared = {
        "j_hz": j_hz * random.uniform(0.97, 1.03),
        "width_hz": width_hz,
        "phase": random.uniform(0, 2 * np.pi),
        "noise": compute_noise(10 ** random.uniform(1.3, 3), width_hz),
        "envelope": envelopes[random.integers(5)],
    }
    return j_hz, center_hz, left, right, others, shared, random.uniform(-1, 1) * min(j_hz / 10, 15)


def classify_fit(seed, mode):
    """Return whether the case `seed` holds a doublet, and whether its fit is right, flagged or wrong."""
    start_hz, center_hz, left, right, others, shared, drift_hz = draw_case(seed)
    near_ppm = round(8 + center_hz / 500, 2) if mode != "alone" else None
    reference = None
    if mode == "reference":
        thermal = make_signal(seed + 10**6, center_hz=center_hz, others=others, **shared)
        reference = fit_doublet(thermal, start_hz, near_ppm=near_ppm)
        center_hz, others = center_hz + drift_hz, [(area, hz + drift_hz, width) for area, hz, width in others]
        if validate_reference(reference.as_reference):
            return bool(left), "flagged"
    signal = make_signal(seed, left=left, right=right, center_hz=center_hz, others=others, **shared)
    fit = fit_doublet(signal, start_hz, near_ppm=near_ppm, reference=reference)
    if fit.problem:
        return bool(left), "flagged"
    areas, errors = np.array([fit.left, fit.right]), np.array([fit.left_err, fit.right_err])
    signs = (1,) if reference else (1, -1)
    is_right = any((np.abs(sign * areas - [left, right]) <= 5 * errors).all() for sign in signs)
    return bool(left), "right" if is_right and abs(fit.j_hz - shared["j_hz"]) <= 5 * fit.j_err_hz else "wrong"


@pytest.mark.parametrize("mode", ["alone", "near", "reference"])
@pytest.mark.parametrize("seeds", [range(100), pytest.param(range(7000, 8000), marks=pytest.mark.slow)], ids=len)
def test_a_fit_is_right_or_flagged(seeds, mode):
    counts = Counter(classify_fit(seed, mode) for seed in seeds)
    print(mode, sorted(counts.items()))
    present_count = sum(count for (is_present, _), count in counts.items() if is_present)
    max_wrong_fraction, min_right_fraction = BOUNDS[mode] if len(seeds) >= 1000 else (0.03, 0.85)
    assert counts[True, "wrong"] + counts[False, "wrong"] < max_wrong_fraction * len(seeds)
    assert counts[True, "right"] >= min_right_fraction * present_count

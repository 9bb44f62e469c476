"""A batch gives what its signals give one at a time."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from analysis.fitting import fit_doublet
from analysis.fitting.doublet_batch import fit_doublets
from tests.analysis.fitting.synthetic import LINE_SHAPES, make_signal

FIELDS = ["left", "right", "left_quadrature", "right_quadrature"]
VARIANTS = [
    {},
    {"left": 0},
    {"left": 0, "right": 0},
    {"scan_count": 4},
    {"width_hz": 8.0},
    {"center_hz": 100.0},
    {"center_hz": 190.0, "left": 0},
    {"point_count": 2048},
    {"envelope": LINE_SHAPES["z2 shim"]},
    {"others": [(3, 150, 2)]},
]


@pytest.mark.parametrize(("solvent", "is_referenced"), [([], True), ([(5, -500, 2)], True), ([], False)])
def test_a_batch_equals_single_fits(solvent, is_referenced):
    dead_time_s = 5e-4 * is_referenced
    reference = fit_doublet(make_signal(99, dead_time_s=dead_time_s, others=solvent), 195) if is_referenced else None
    random = np.random.default_rng(0)
    signals = []
    for seed in range(3 * len(VARIANTS)):
        left, right = random.uniform(0.4, 1, 2) * random.choice([-1, 1], 2)
        options = {"left": left, "right": right, "center_hz": 30 + random.uniform(-0.5, 0.5), "others": solvent}
        signals.append(make_signal(seed, dead_time_s=dead_time_s, **options | VARIANTS[seed % len(VARIANTS)]))
    signals.append(replace(signals[0], auto_phased=True))
    batch = fit_doublets(signals, 195, reference=reference)
    assert sum(callable(fit.state_source) for fit in batch) >= 6
    for signal, fit in zip(signals, batch, strict=True):
        single = fit_doublet(signal, 195, reference=reference)
        assert fit.problem == single.problem
        for name, error_name in [
            *((name, f"{name}_err") for name in FIELDS),
            ("j_hz", "j_err_hz"),
            ("center_hz", "center_err_hz"),
        ]:
            error = getattr(single, error_name)
            assert getattr(fit, name) == approx(getattr(single, name), abs=0.7 * error)
            assert getattr(fit, error_name) == approx(error, rel=0.1)


def test_a_batch_result_can_be_pickled_and_drawn():
    [fit] = fit_doublets([make_signal(left=0.5)], 195, reference=fit_doublet(make_signal(1), 195))
    offsets_hz, data, _ = pickle.loads(pickle.dumps(fit)).trace(195)
    assert np.trapezoid(data[offsets_hz > 30], offsets_hz[offsets_hz > 30]) == approx(0.5, abs=0.02)

"""Multiplets fitted against their thermal references."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.fitting import ExpectedMultiplet, fit_reference, fit_with_reference, validate_reference
from tests.analysis.fitting.synthetic import (
    LINE_SHAPES,
    compute_noise,
    list_offsets_hz,
    make_lines_signal,
    make_signal,
)

DOUBLET = {"H": ExpectedMultiplet((195.0,))}
CROTONIC_ACID = {
    "C1": (72.27, 1.16, 7.04),
    "C2": (72.27, 69.68, 1.44),
    "C3": (1.16, 69.68, 41.66),
    "C4": (7.04, 1.44, 41.66),
}
THREE_SPINS = {"A": (40.0, -17.0), "B": (40.0, 25.0), "C": (-17.0, 25.0)}


def fit_run(signal, reference):
    [(fit,)] = fit_with_reference([signal], reference).values()
    return fit


@pytest.fixture(scope="module")
def thermal():
    return fit_reference(make_signal(1), DOUBLET)


@pytest.mark.parametrize("difference_deg", [0, 80, 180, -130])
def test_each_line_takes_its_own_phase(difference_deg):
    phasor = np.exp(1j * np.radians(difference_deg))
    reference = fit_reference(make_signal(1, left=phasor), DOUBLET)
    fit = fit_run(make_signal(left=-0.5 * phasor, right=0.2), reference)
    assert (validate_reference(reference["H"]), fit.problem) == (None, None)
    assert [*fit.amplitudes, *fit.quadratures] == approx([0.2, -0.5, 0, 0], abs=0.005)


@pytest.mark.parametrize("shift_hz", [-600, -195, 70, 100, 190])
def test_a_moved_doublet_is_found_anywhere(thermal, shift_hz):
    fit = fit_run(make_signal(left=0.3, right=-0.6, center_hz=30 + shift_hz), thermal)
    assert (*fit.amplitudes, fit.problem) == (approx(-0.6, abs=0.005), approx(0.3, abs=0.005), None)
    assert fit.shift_hz == approx(shift_hz, abs=0.05)


@pytest.mark.parametrize("shift_hz", [-600, -40, 70, 160, 500])
def test_a_single_line_far_from_both_positions_has_a_problem(thermal, shift_hz):
    assert "cannot be assigned" in fit_run(make_signal(left=0, center_hz=30 + shift_hz), thermal).problem


def test_other_runs_assign_a_single_line(thermal):
    runs = [
        make_signal(left=0, center_hz=190),
        make_signal(2, right=-1, center_hz=193),
        make_signal(3, left=0, right=0),
    ]
    single, _, empty = fit_with_reference(runs, thermal)["H"]
    assert (*single.amplitudes, single.problem) == (approx(1, abs=0.005), approx(0, abs=0.005), None)
    assert empty.shift_hz == approx(162, abs=3)


def test_two_runs_with_opposite_single_lines_assign_each_other(thermal):
    runs = [make_signal(left=0, center_hz=100), make_signal(2, right=0, center_hz=102)]
    fits = fit_with_reference(runs, thermal)["H"]
    assert [(fit.shift_hz, fit.problem) for fit in fits] == [(approx(70, abs=0.1), None), (approx(72, abs=0.1), None)]


def test_a_solvent_line_assigns_a_single_line():
    reference = fit_reference(make_signal(1, others=[(5, -500, 2)]), DOUBLET)
    fit = fit_run(make_signal(left=0, center_hz=190, others=[(-2, -340, 2)]), reference)
    assert (*fit.amplitudes, fit.problem) == (approx(1, abs=0.005), approx(0, abs=0.005), None)


def test_a_stationary_spur_does_not_hide_a_moved_line():
    reference = fit_reference(make_signal(1, others=[(0.05, 0, 0)]), DOUBLET)
    assert fit_run(make_signal(left=0, center_hz=330, others=[(0.05, 0, 0)]), reference).problem


def test_a_dead_time_phase_follows_the_moved_lines():
    reference = fit_reference(make_signal(1, dead_time_s=1.2e-3), DOUBLET)
    fit = fit_run(make_signal(right=-1, center_hz=180, dead_time_s=1.2e-3), reference)
    assert [*fit.amplitudes, *fit.quadratures] == approx([-1, 1, 0, 0], abs=0.01)
    assert "first-order phase" in fit_run(make_signal(center_hz=450, dead_time_s=1.2e-3), reference).problem


@pytest.mark.parametrize(("reference_shape", "shape"), list(itertools.product([None, *LINE_SHAPES], repeat=2)))
def test_amplitudes_are_integrals_whatever_the_line_shapes(reference_shape, shape):
    reference = fit_reference(make_signal(1, 0.003, envelope=LINE_SHAPES.get(reference_shape)), DOUBLET)
    for left, right in [(0.6, 0), (-0.5, 0.3)]:
        fit = fit_run(make_signal(2, 0.003, left=left, right=right, envelope=LINE_SHAPES.get(shape)), reference)
        assert fit.problem is None
        assert fit.amplitudes == approx([right, left], abs=0.035)


def test_weak_skewed_lines_keep_the_scale_of_a_strong_reference():
    shape = LINE_SHAPES["z2 shim"]
    reference = fit_reference(make_signal(1, 0.003, envelope=shape), DOUBLET)
    fits = [fit_run(make_signal(seed, compute_noise(25), right=0, envelope=shape), reference) for seed in range(40)]
    assert np.mean([fit.amplitudes for fit in fits], axis=0) == approx([0, 1], abs=0.04)


def test_radiation_damping_does_not_change_the_ratio():
    def make_damped(seed, areas):
        """Return lines that decay the faster the larger they are."""
        lines = [(area, hz, 1 + 12 * max(area, 0)) for area, hz in zip(areas, (-100, 95), strict=True)]
        return make_signal(seed, 0.003, left=0, right=0, others=lines)

    fit = fit_run(make_damped(2, (-0.4, 0.5)), fit_reference(make_damped(1, (1, 1)), DOUBLET))
    assert (*fit.amplitudes, fit.problem) == (approx(-0.4, abs=0.04), approx(0.5, abs=0.04), None)


@pytest.mark.parametrize("acquisition", [{"width_hz": 40.0}, {"point_count": 128}, {"width_hz": 0.1}])
@pytest.mark.parametrize("width_ratio", [0.3, 1, 3])
def test_wide_and_truncated_lines(acquisition, width_ratio):
    reference = fit_reference(make_signal(1, 0.003, **acquisition), DOUBLET)
    settings = acquisition | {"width_hz": width_ratio * acquisition.get("width_hz", 2.4)}
    fit = fit_run(make_signal(2, 0.003, left=0.1, right=-0.7, center_hz=35, **settings), reference)
    assert (*fit.amplitudes, fit.problem) == (approx(-0.7, abs=0.02), approx(0.1, abs=0.02), None)


def fit_register(couplings_hz, centers_hz, populations, *, has_hints=True, shift_hz=0.0, **options):
    """Return the true amplitudes of the state `populations`, and the fits of each spin in one data set."""
    states = np.array(list(itertools.product((0, 1), repeat=len(centers_hz))))
    truth = [np.asarray(populations)[bits == 0] - np.asarray(populations)[bits == 1] for bits in states.T]
    lines_hz = np.concatenate(
        [hz + list_offsets_hz(j) for hz, j in zip(centers_hz, couplings_hz.values(), strict=True)]
    )
    expected = {
        label: ExpectedMultiplet(tuple(1.01 * np.array(j_hz)), 8.7 + hz / 500 if has_hints else None)
        for (label, j_hz), hz in zip(couplings_hz.items(), centers_hz, strict=True)
    }
    options |= {"dead_time_s": 8e-4, "noise": 0.02}
    reference = fit_reference(make_lines_signal(lines_hz, np.ones(len(lines_hz)), seed=1, **options), expected)
    assert not any(map(validate_reference, reference.values()))
    fits = fit_with_reference([make_lines_signal(lines_hz + shift_hz, np.concatenate(truth), **options)], reference)
    return truth, [fit for (fit,) in fits.values()]


@pytest.mark.parametrize("has_hints", [True, False])
@pytest.mark.parametrize("width_hz", [0.4, 1.2])
@pytest.mark.parametrize("shift_hz", [0, 0.9, 31])
def test_four_spins_with_couplings_near_the_line_width(has_hints, width_hz, shift_hz):
    populations = np.eye(16)[[3, 12]].mean(axis=0)
    truth, fits = fit_register(
        CROTONIC_ACID, [700, 100, 400, -700], populations, has_hints=has_hints, shift_hz=shift_hz, width_hz=width_hz
    )
    for amplitudes, fit in zip(truth, fits, strict=True):
        assert (fit.shift_hz, fit.problem) == (approx(shift_hz, abs=0.05), None)
        assert (np.abs(fit.amplitudes - amplitudes) < 0.005 + 4 * fit.amplitudes_err).all()
        assert fit.amplitudes_err.max() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_interleaved_multiplets_with_signed_couplings(seed):
    populations = np.random.default_rng(seed).dirichlet(np.full(8, 0.3))
    truth, fits = fit_register(THREE_SPINS, [-30, 5, 31], populations)
    assert np.concatenate([fit.amplitudes for fit in fits]) == approx(np.concatenate(truth), abs=0.01)
    assert [fit.couplings_hz for fit in fits] == [approx(j_hz, abs=0.1) for j_hz in THREE_SPINS.values()]


@pytest.mark.parametrize("couplings_hz", [(54.0, 0.0), (30.0, 30.0), (54.0, 0.0, 0.0)])
@pytest.mark.parametrize("noise", [0, 0.01, 0.3])
def test_coincident_lines_have_a_precise_sum_and_an_open_difference(couplings_hz, noise):
    lines_hz = list_offsets_hz(couplings_hz)
    areas = np.eye(len(lines_hz))[1]
    options = {"noise": noise, "dead_time_s": 2e-3}
    reference = fit_reference(
        make_lines_signal(lines_hz, 0 * areas + 1, seed=1, **options), {"A": ExpectedMultiplet(couplings_hz)}
    )
    fit = fit_run(make_lines_signal(lines_hz, areas, **options), reference)
    group, count = (lines_hz == lines_hz[1]).astype(float), len(lines_hz)
    assert reference["A"].amplitudes == approx(np.ones(count), abs=0.1)
    assert group @ fit.amplitudes == approx(1, abs=0.001 + noise / 3)
    assert np.sqrt(group @ fit.covariance[:count, :count] @ group) < 0.001 + noise / 3
    assert 0.5 < fit.amplitudes_err[1] < 100
    assert (fit.covariance == fit.covariance.T).all() and np.linalg.eigvalsh(fit.covariance).min() > 0


def test_a_roof_effect_is_a_valid_reference():
    sine = 30 / np.hypot(30, 45)
    lines_hz = np.array([-1, -1, 1, 1]) * np.hypot(30, 45) / 2 + [-15, 15, -15, 15]
    signal = make_lines_signal(lines_hz, [1 - sine, 1 + sine, 1 + sine, 1 - sine])
    fits = fit_reference(signal, {"A": ExpectedMultiplet((30.0,), 7.95), "B": ExpectedMultiplet((30.0,), 8.05)})
    assert (fits["A"].amplitudes, validate_reference(fits["A"])) == (approx([1 - sine, 1 + sine], abs=0.01), None)


def test_two_spins_with_one_coupling_need_their_shifts():
    signal = make_lines_signal([-104, -96, 96, 104], np.ones(4))
    fits = fit_reference(signal, dict.fromkeys("AB", ExpectedMultiplet((8.0,))))
    assert "state its chemical shift" in validate_reference(fits["A"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [({"left": 0, "right": 0}, "no multiplet"), ({"right": 0}, "no multiplet"), ({"right": 0.2}, "about equal")],
)
def test_an_unusable_reference_is_named(lines, message):
    reference = fit_reference(make_signal(**lines), DOUBLET)
    assert message in validate_reference(reference["H"])
    assert message in fit_run(make_signal(1), reference).problem


def test_another_nucleus_is_refused():
    reference = fit_reference(replace(make_signal(), isotope="1H"), DOUBLET)
    with pytest.raises(DataError, match=r"19F does not match 1H.*another nucleus"):
        fit_run(replace(make_signal(), isotope="19F"), reference)


def test_the_trace_is_in_absorption(thermal):
    offsets_hz = np.linspace(-195, 195, 4001)
    data, model = fit_run(make_signal(left=0.5, right=-1, center_hz=100), thermal).compute_trace(offsets_hz)
    assert np.trapezoid(data[2000:], offsets_hz[2000:]) == approx(0.5, abs=0.02)
    assert model.min() == approx(-2 / (np.pi * 2.4), rel=0.03)


def test_the_lines_of_another_spin_are_not_taken_for_a_moved_multiplet():
    references = [fit_reference(make_signal(1, center_hz=hz), DOUBLET) for hz in (-500, 400)]
    signal = make_signal(left=0.8, right=0, center_hz=400)
    assert fit_run(signal, references[0]).problem
    [fit] = fit_with_reference([signal], references[0], other_spins=[references[1]["H"]])["H"]
    assert (*fit.amplitudes, fit.problem) == (approx(0, abs=0.005), approx(0, abs=0.005), None)


@pytest.mark.slow
def test_noise_never_relabels_the_few_weak_lines_of_a_sample_that_has_not_moved():
    centers_hz = dict(zip(CROTONIC_ACID, [700, 100, 400, -700], strict=True))
    lines_hz = np.concatenate([centers_hz[label] + list_offsets_hz(j_hz) for label, j_hz in CROTONIC_ACID.items()])
    expected = {label: ExpectedMultiplet(j_hz, 8 + centers_hz[label] / 500) for label, j_hz in CROTONIC_ACID.items()}
    reference = fit_reference(make_lines_signal(lines_hz, np.ones(32), 0.5, noise=0.1), expected)
    for seed in range(30):
        areas = np.isin(range(32), np.random.default_rng(seed).choice(32, 2))
        signal = make_lines_signal(lines_hz, areas, 0.5, seed=seed + 1, noise=compute_noise(12, 0.5))
        fits = [fit for (fit,) in fit_with_reference([signal], reference).values()]
        assert [(fit.shift_hz, fit.problem) for fit in fits] == [(approx(0, abs=0.3), None)] * 4

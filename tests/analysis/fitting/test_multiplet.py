"""Multiplets of unknown couplings, fitted without a reference."""

import inspect
from collections import Counter

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import analysis.fitting
from analysis.errors import DataError
from analysis.fitting import fit_curve, fit_doublet, fit_multiplet, make_fit_frame
from tests.analysis.fitting.synthetic import LINE_SHAPES, make_lines_signal, make_signal

NAMES = ["s", "d", "t", "q", "dd", "ddd", "dt", "td"]


def list_lines(name, couplings_hz, roofs):
    """Return the offsets and areas of a multiplet of area 1, split by one spin at a time."""
    offsets_hz, areas = np.zeros(1), np.ones(1)
    for letter, j_hz, roof in zip(name.strip("s"), couplings_hz, roofs, strict=True):
        for _ in range("sdtq".index(letter)):
            offsets_hz = np.append(offsets_hz - j_hz / 2, offsets_hz + j_hz / 2)
            areas = np.append(areas * (1 - roof), areas * (1 + roof)) / 2
    return offsets_hz, areas


def make_multiplet(name, couplings_hz, roofs=None, center_hz=50.0, **options):
    offsets_hz, areas = list_lines(name, couplings_hz, roofs or [0] * len(couplings_hz))
    return make_lines_signal(center_hz + offsets_hz, areas, **options)


def draw_multiplet(seed):
    """Return a pattern whose lines are at least 1.2 widths apart or coincide, at a peak signal-to-noise from 50 up."""
    random = np.random.default_rng([seed, 3])
    name, width_hz, center_hz = NAMES[seed % len(NAMES)], random.uniform(0.5, 2), random.uniform(-600, 600)
    couplings_hz = np.zeros(len(name.strip("s")))
    while len(couplings_hz) and np.diff(couplings_hz[::-1], prepend=0.3 * width_hz).min() < 1.2 * width_hz:
        couplings_hz = np.sort(random.uniform(0, 16, len(couplings_hz)))[::-1]
    roofs = list(random.uniform(-0.15, 0.15, len(couplings_hz)))
    clean = make_multiplet(name, couplings_hz, roofs, center_hz, width_hz=width_hz, noise=0)
    signal_to_noise = 50 * max(10 ** random.uniform(-0.7, 1.5), 1)
    noise = np.fft.fft(clean.samples[0], 16384).real.max() / signal_to_noise / np.sqrt(4096)
    other = (
        random.uniform(0.2, 5),
        center_hz + random.choice([-1, 1]) * random.uniform(40, 300),
        random.uniform(0.7, 4),
    )
    options = {"width_hz": width_hz, "noise": noise, "seed": seed, "others": [other] * (seed % 3 == 0)}
    return (
        name,
        couplings_hz,
        round(8 + center_hz / 500, 2),
        make_multiplet(name, couplings_hz, roofs, center_hz, **options),
    )


@pytest.mark.parametrize("seeds", [range(64), pytest.param(range(5000, 5600), marks=pytest.mark.slow)], ids=len)
def test_auto_names_the_pattern(seeds):
    counts, scores = Counter(), []
    for name, couplings_hz, near_ppm, signal in map(draw_multiplet, seeds):
        fit = fit_multiplet(signal, near_ppm=near_ppm)
        is_right = fit.multiplicity == name and fit.couplings_hz == approx(tuple(couplings_hz), abs=0.15)
        counts[is_right, bool(fit.problem)] += 1
        scores += [(fit.area - 1) / fit.area_err] * is_right
    print(sorted(counts.items()), np.std(scores))
    assert counts[True, False] >= 0.95 * len(seeds)
    assert counts[True, False] + counts[True, True] >= 0.98 * len(seeds)
    assert np.std(scores) < 1.3


def test_the_roof_effect_leaves_the_centre_and_the_area():
    fit = fit_multiplet(make_multiplet("dd", [12, 4], [0.3, -0.1]), "dd", near_ppm=8.1)
    assert (fit.center_ppm, fit.area, fit.problem) == (approx(8.1, abs=1e-4), approx(1, abs=0.02), None)
    assert (*fit.couplings_hz, *fit.roofs) == approx((12, 4, 0.3, -0.1), abs=0.04)


@pytest.mark.parametrize("shape", ["shoulder", "drift"])
def test_a_line_shape_is_no_coupling(shape):
    fit = fit_multiplet(make_multiplet("t", [14], width_hz=2, noise=0.002, envelope=LINE_SHAPES[shape]), near_ppm=8.1)
    assert (fit.multiplicity, fit.couplings_hz, fit.area) == ("t", approx((14,), abs=0.1), approx(1, abs=0.06))


@pytest.mark.parametrize(("name", "couplings_hz"), [("d", [195]), ("t", [90]), ("dd", [128, 48])])
def test_wide_multiplets(name, couplings_hz):
    fit = fit_multiplet(make_multiplet(name, couplings_hz, dead_time_s=5e-4), near_ppm=8.1)
    assert (fit.multiplicity, fit.couplings_hz, fit.problem) == (name, approx(couplings_hz, abs=0.05), None)


@pytest.mark.parametrize("position", [{"near_ppm": 8.11}, {"range_ppm": (8.05, 8.14)}, {}])
def test_a_solvent_line_beside_it_is_no_part_of_it(position):
    fit = fit_multiplet(make_multiplet("q", [7], others=[(0.1, 67, 0.6)]), **position)
    assert (fit.multiplicity, fit.area, fit.problem) == ("q", approx(1, abs=0.02), None)


@pytest.mark.parametrize(
    ("name", "requested", "message"),
    [
        ("dd", "d", "explained as a dd"),
        ("dd", "t", "explained as a dd"),
        ("d", "s", "as a d"),
        ("d", "ddd", "as a d"),
    ],
)
def test_another_pattern_than_the_requested_one_is_a_problem(name, requested, message):
    fit = fit_multiplet(make_multiplet(name, [9, 4][: len(name)]), requested, near_ppm=8.1)
    assert (fit.multiplicity, message in fit.problem) == (requested, True)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("requested", ["auto", "dd"])
def test_no_signal_is_a_problem(noise, requested):
    assert "no line" in fit_multiplet(make_signal(left=0, right=0, noise=noise), requested, near_ppm=8.1).problem


def test_lines_that_form_no_pattern_are_a_problem():
    signal = make_lines_signal([38, 41.5, 47, 49, 54.5, 58.5, 65], [1, 0.4, 0.8, 1.3, 0.5, 1.1, 0.7])
    assert fit_multiplet(signal, near_ppm=8.1).problem


def test_a_singlet_is_not_paired_with_a_line_of_another_multiplet():
    offsets_hz, areas = [32.2, 33.9, 35.6, 37.3, 56.6], [0.4, 3, 1, 0.5, 1]
    fit = fit_multiplet(make_lines_signal(offsets_hz, areas, 0.6), near_ppm=8.1)
    assert (fit.multiplicity, fit.center_hz, fit.problem) == ("s", approx(56.6, abs=0.05), None)


def test_competing_doublets_ask_for_a_range():
    signal = make_lines_signal([42.5, 49.5, 57.5], [1, 1, 1], 0.6)
    assert "--range" in fit_multiplet(signal, near_ppm=8.1).problem
    fit = fit_multiplet(signal, range_ppm=(8.08, 8.104))
    assert (fit.multiplicity, fit.couplings_hz) == ("d", approx((7,), abs=0.05))


def test_an_unknown_multiplicity_is_refused():
    with pytest.raises(DataError, match="'dx' is not a multiplicity"):
        fit_multiplet(make_signal(), "dx")


@pytest.fixture(scope="module")
def results():
    curve = fit_curve("t2", [0.02, 0.05, 0.1, 0.2, 0.4], [0.86, 0.68, 0.46, 0.22, 0.05])
    return [fit_doublet(make_signal(), 195), fit_multiplet(make_multiplet("t", [7]), near_ppm=8.1), curve]


def test_results_draw_into_the_users_axes_and_show_as_tables(results):
    for result in results:
        axes = Figure().subplots()
        assert result.plot(ax=axes) is axes.figure and len(axes.lines) >= 2
        assert "<th>problem</th>" in result._repr_html_()


def test_results_convert_to_frames(results):
    pytest.importorskip("pandas")
    assert results[2].to_frame()["amplitude"].tolist() == [0.86, 0.68, 0.46, 0.22, 0.05]
    assert make_fit_frame(results[:2])["center_ppm"].tolist() == approx([8.06, 8.1], abs=1e-3)


def test_every_public_function_and_method_has_a_signature():
    public = [getattr(analysis.fitting, name) for name in analysis.fitting.__all__]
    methods = [
        method for one in public if inspect.isclass(one) for _, method in inspect.getmembers(one, inspect.isfunction)
    ]
    assert all(
        isinstance(inspect.signature(one), inspect.Signature) for one in [*filter(inspect.isfunction, public), *methods]
    )

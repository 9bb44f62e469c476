"""The page of a calibration: its values, and the fit behind each."""

from collections.abc import Mapping
from math import ceil

import numpy as np
from matplotlib.axes import Axes

from analysis.figures import Figure
from analysis.figures.stacked_multiplets import FAINT_COLOR, FIT_COLOR, TEXT_COLOR
from analysis.fitting import Curve, MultipletFit, format_with_error
from labctl.runs.report.pages import encode_figure, render_page
from labctl.settings.calibration import Calibration, ChannelCalibration, SpinCalibration
from labctl.settings.sample import Sample

type Fits = Mapping[str, MultipletFit | Curve]  # By the step's title.
type Table = tuple[tuple[str, ...], list[tuple[str, ...]]]  # A header and rows.

COLUMN_COUNT = 4
POINTS_PER_WIDTH, MAX_TRACE_POINT_COUNT = 6, 20_000
TIME_LABELS = {"nutation": "pulse length", "t1": "recovery time", "t2": "echo time"}


def render_calibration_page(
    sample: Sample, calibration: Calibration | None, fits: Fits, fault: str | None, notes: list[str]
) -> str:
    """Return the HTML of `calibration` with its `notes` or, if there is none, of the `fault` that prevented it."""
    return render_page(
        "calibration.html",
        sample=sample,
        calibration=calibration,
        tables=calibration and list_calibration_tables(calibration),
        fault=fault,
        notes=notes,
        simulated=any(fit.simulated for fit in fits.values()),
        figure=encode_figure(plot_calibration(fits)),
    )


def list_calibration_tables(calibration: Calibration) -> list[Table]:
    """Return the tables of the channels, the spins and the couplings of `calibration`, as text."""
    sample = calibration.sample
    channels = {isotope: _format_channel(calibration.channels[isotope]) for isotope in sample.isotopes}
    spins = {label: _format_spin(calibration.spins[label]) for label in sample.labels}
    couplings: list[tuple[str, ...]] = [
        (pair, format_with_error(*values_hz)) for pair, values_hz in calibration.couplings_hz.items()
    ]
    return [_make_table("Channel", channels), _make_table("Spin", spins), (("Coupling", "J (Hz)"), couplings)]


def _make_table(title: str, columns: Mapping[str, Mapping[str, str]]) -> Table:
    names = [name for name in next(iter(columns.values())) if any(cells[name] for cells in columns.values())]
    return (title, *columns), [(name, *(cells[name] for cells in columns.values())) for name in names]


def _format_channel(channel: ChannelCalibration) -> dict[str, str]:
    signs = {
        f"{name.capitalize()} sign": "reversed" if getattr(channel, f"{name}_sense") < 0 else "normal"
        for name in ("phase", "offset", "receiver", "carrier")
    }
    return {
        "Carrier (Hz)": _format_fixed(channel.carrier_hz, channel.carrier_err_hz, 2),
        "90° pulse (µs)": format_with_error(channel.pulse_90_us, channel.pulse_90_err_us),
        "Gain at ramp power": format_with_error(channel.weak_gain, channel.weak_gain_err),
        "Phase at ramp power (°)": _format_fixed(channel.weak_phase_deg, channel.weak_phase_err_deg, 1),
        "Receiver phase (°)": _format_fixed(channel.receiver_phase_deg, channel.receiver_phase_err_deg, 1),
        **signs,
    }


def _format_spin(spin: SpinCalibration) -> dict[str, str]:
    return {
        "Offset (Hz)": _format_fixed(spin.offset_hz, spin.offset_err_hz, 2),
        "T1 (s)": format_with_error(spin.t1_s, spin.t1_err_s),
        "T2 (s)": format_with_error(spin.t2_s, spin.t2_err_s),
    }


def _format_fixed(value: float | None, error: float | None, decimal_count: int) -> str:
    if value is None:
        return ""
    return f"{value:.{decimal_count}f} ± {max(error or 0, 10**-decimal_count):.{decimal_count}f}"


def plot_calibration(fits: Fits) -> Figure:
    """Return a figure with one panel for each of `fits`."""
    row_count = ceil(len(fits) / COLUMN_COUNT)
    height = 0.3 + 2.1 * row_count
    figure = Figure(figsize=(11, height))
    margins = {"left": 0.05, "right": 0.99, "bottom": 0.6 / height, "top": 1 - 0.3 / height}
    grid = figure.add_gridspec(row_count, COLUMN_COUNT, wspace=0.22, hspace=0.6, **margins)
    for index, (title, fit) in enumerate(fits.items()):
        axes = figure.add_subplot(grid[index])
        _draw_curve(axes, fit) if isinstance(fit, Curve) else _draw_multiplet(axes, fit)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.spines[["right", "top"]].set_visible(False)
        axes.tick_params(labelsize=7)
        axes.locator_params(nbins=4)
    if any(fit.simulated for fit in fits.values()):
        figure.text(0.99, 0.08 / height, "simulated data", ha="right", fontsize=8, color=FAINT_COLOR)
    return figure


def _draw_curve(axes: Axes, curve: Curve) -> None:
    longest_s = curve.times_s.max()
    unit, per_s = ("µs", 1e6) if longest_s < 1e-3 else ("ms", 1e3) if longest_s < 1 else ("s", 1)
    times_s = np.linspace(0, longest_s, 200)
    axes.axhline(0, color=FAINT_COLOR, lw=0.5)
    axes.plot(times_s * per_s, curve.at(times_s), color=FIT_COLOR, lw=1)
    axes.errorbar(curve.times_s * per_s, curve.amplitudes, curve.errors, fmt="o", color=TEXT_COLOR, ms=3, lw=0.8)
    axes.set_xlabel(f"{TIME_LABELS[curve.kind]} ({unit})", fontsize=8)


def _draw_multiplet(axes: Axes, fit: MultipletFit) -> None:
    extent_hz = 1.5 * np.abs(fit.line_offsets_hz).max() + 3 * fit.width_hz
    point_count = min(2 * POINTS_PER_WIDTH * extent_hz / max(fit.width_hz, 1e-3), MAX_TRACE_POINT_COUNT)
    offsets_hz = np.linspace(-extent_hz, extent_hz, max(round(point_count), 500))
    data, model = fit.compute_trace(offsets_hz)
    axes.plot(offsets_hz, data, color=TEXT_COLOR, lw=0.6)
    axes.plot(offsets_hz, model, color=FIT_COLOR, lw=0.9)
    axes.set(xlim=(extent_hz, -extent_hz), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(f"Hz from {fit.center_ppm:.3f} ppm", fontsize=8)

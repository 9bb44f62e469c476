"""Where each spin resonates, which way the receiver's axis runs, and the couplings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import hypot, inf

import numpy as np

from analysis.fitting import ExpectedMultiplet, MultipletFit, fit_reference, validate_reference
from analysis.fitting.fid import convert_to_fid
from analysis.processing import transform_fid
from analysis.signal import Signal
from labctl.protocols.calibration.evaluation.data import MIN_SIGMAS, SeriesData, StepResult, get_sign, orient_signal
from labctl.protocols.calibration.plan import SEARCH_SHIFT_HZ
from labctl.protocols.calibration.steps import list_coupled_spins

SHIFT_TOLERANCE = 0.2  # Of the carrier's step in the search.
BINS_PER_SHIFT = 50
PEAK_MEDIANS = 3  # Noise exceeds this multiple of its median magnitude in one bin of 500.
MIRROR_MARGIN_PPM = 0.5  # By this much the shifts of like spins must agree better with a mirrored channel.
MAX_OFFSET_HZ = 45.0  # Of a spin from a carrier that could not follow it. Weak pulses need it on resonance.
J_TOLERANCE = 0.08  # Solvents change J by less than this fraction,
J_TOLERANCE_HZ = 1.0  # or than this.
RELAYED_TARGET_ERROR_HZ = 0.5  # Such a spin's lines only set its carrier: the observed spin gives their coupling.
TARGET_WIDTH_FRACTION = 0.005  # No line need be located to less than this fraction of its width.
MAX_FREQUENCY_ERROR_HZ = 1.0


def evaluate_search(data: SeriesData) -> StepResult:
    """Locate a channel's multiplets. Raising the carrier lowers the lines, unless the receiver's axis is reversed.

    Like spins have the sample's order in only one orientation of the axis, which shows if the channel is mirrored.
    """
    estimate, channel = data.series.estimate, data.series.config.channels[data.series.isotope]
    labels = estimate.list_like_spins(data.step.label)
    receiver_sign = _estimate_receiver_sign(data.signals)
    if len(labels) == 1:
        return replace(_search_orientation(data, receiver_sign, receiver_sign), carrier_sign=1)
    stated_hz = np.array([estimate.resonances_hz[label] for label in labels])

    def compute_mismatch_ppm(result: StepResult, *, as_mirror_image: bool = False) -> float:
        if result.fault:
            return 0 if as_mirror_image else inf
        found_hz = result.carrier_sign * np.array([result.resonances_hz[label] for label in labels])
        errors_hz = np.sort(-found_hz) - np.sort(stated_hz) if as_mirror_image else found_hz - stated_hz
        return float(np.ptp(errors_hz)) / channel.mhz + MIRROR_MARGIN_PPM * (
            (result.carrier_sign < 0) != as_mirror_image
        )

    # A fit in the wrong orientation is slow, so the second is tried only where it could agree better.
    result = _search_orientation(data, receiver_sign, receiver_sign)
    if compute_mismatch_ppm(result) <= compute_mismatch_ppm(result, as_mirror_image=True):
        return result
    return min(result, _search_orientation(data, -receiver_sign, receiver_sign), key=compute_mismatch_ppm)


def _estimate_receiver_sign(signals: Sequence[Signal]) -> int:
    """Return +1 if the peaks of the second of `signals` match the first's lowered by the search's step, and else −1."""
    bin_count = round(signals[0].spectral_width_hz / SEARCH_SHIFT_HZ * BINS_PER_SHIFT)
    peaks = []
    for signal in signals:
        samples = convert_to_fid(signal).samples[: bin_count // 2]
        magnitudes = np.abs(transform_fid(samples, bin_count, np.linspace(1, 0, len(samples))))
        peaks.append(np.maximum(magnitudes - PEAK_MEDIANS * np.median(magnitudes), 0))
    return get_sign(peaks[1] @ (np.roll(peaks[0], -BINS_PER_SHIFT) - np.roll(peaks[0], BINS_PER_SHIFT)))


def _search_orientation(data: SeriesData, orientation: int, receiver_sign: int) -> StepResult:
    """Fit both spectra, mirrored if `orientation` is −1. `receiver_sign` is only a hint for the second."""
    estimate, carrier_hz, label = data.series.estimate, data.series.carrier_hz, data.step.label
    labels = estimate.list_like_spins(label)
    signal, shifted_signal = (orient_signal(signal, orientation) for signal in data.signals)
    offsets_hz = {name: estimate.resonances_hz[name] - carrier_hz for name in labels}
    fits = _fit_multiplets(data, signal, offsets_hz)
    step_hz = -orientation * receiver_sign * SEARCH_SHIFT_HZ
    shifted_fits = _fit_multiplets(data, shifted_signal, {name: fit.center_hz + step_hz for name, fit in fits.items()})
    for name in labels:
        if min(fits[name].signal_to_noise, shifted_fits[name].signal_to_noise) < MIN_SIGMAS:
            low_ppm, high_ppm = (signal.compute_ppm(side * signal.spectral_width_hz / 2) for side in (-1, 1))
            couplings = ", ".join(f"{abs(j_hz):g}" for j_hz in estimate.couplings_hz[name])
            fault = (
                f"no multiplet of {name} with J of about {couplings} Hz was found between {low_ppm:.1f} and "
                f"{high_ppm:.1f} ppm. Check the sample, the tuning and the cables, and mhz and ppm under "
                f"[{data.series.isotope}]"
            )
            return StepResult(fits[name], fault=fault, needs_more_scans=True)
        if fits[name].problem:
            return StepResult(fits[name], fault=fits[name].problem)
    shifts_hz = np.array([shifted_fits[name].center_hz - fits[name].center_hz for name in labels])
    direction = -get_sign(shifts_hz.mean())
    if (deviations_hz := np.abs(shifts_hz + direction * SEARCH_SHIFT_HZ)).max() > SHIFT_TOLERANCE * SEARCH_SHIFT_HZ:
        shift_hz = shifts_hz[deviations_hz.argmax()]
        fault = f"the lines moved by {shift_hz:+.1f} Hz when the carrier moved by {SEARCH_SHIFT_HZ:g}: check the lock"
        return StepResult(fits[label], fault=fault)
    resonances_hz = {name: carrier_hz + direction * fit.center_hz for name, fit in fits.items()}
    return StepResult(fits[label], sign=orientation * direction, resonances_hz=resonances_hz, carrier_sign=direction)


def evaluate_reference(data: SeriesData) -> StepResult:
    """Fit the thermal spectrum with the carrier on one spin. The result's value is that spin's resonance in Hz."""
    label, carrier_hz, search = data.step.label, data.series.carrier_hz, data.get_result("search")
    offsets_hz = {name: resonance_hz - carrier_hz for name, resonance_hz in search.resonances_hz.items()}
    if abs(offsets_hz[label]) > MAX_OFFSET_HZ:
        fault = f"{label} lies {abs(offsets_hz[label]):.0f} Hz from it: {_advise_shifts(data)}, and start again"
        return StepResult(search.fit, fault=fault)
    signal = orient_signal(data.signals[0], search.sign)
    fits = _fit_multiplets(data, signal, offsets_hz)
    fit = fits[label]
    result = StepResult(fit, carrier_hz + fit.center_hz, fit.center_err_hz, multiplets=fits, signal=signal)
    if fit.signal_to_noise < MIN_SIGMAS:
        fault = f"its lines are {fit.signal_to_noise:.1f} times the noise: check the tuning, or take more scans"
        return replace(result, fault=fault, needs_more_scans=True)
    problem = validate_reference(fit) or _validate_couplings(data, fit)
    if not problem and fit.center_err_hz > MAX_FREQUENCY_ERROR_HZ:
        problem = f"the lines are located only to {fit.center_err_hz:.2g} Hz: shim, or take more scans"
    target_hz = RELAYED_TARGET_ERROR_HZ if data.has_relay else data.series.estimate.preset.target_errors["reference"]
    is_noisy = fit.noise_err > max(target_hz / fit.width_hz, TARGET_WIDTH_FRACTION)
    return replace(result, fault=problem, needs_more_scans=is_noisy)


def _fit_multiplets(data: SeriesData, signal: Signal, offsets_hz: Mapping[str, float]) -> dict[str, MultipletFit]:
    expected = {
        label: ExpectedMultiplet(data.series.estimate.couplings_hz[label], signal.compute_ppm(offset_hz))
        for label, offset_hz in offsets_hz.items()
    }
    return fit_reference(signal, expected)


def _advise_shifts(data: SeriesData) -> str:
    isotope = data.series.isotope
    mhz, resonances_hz = data.series.config.channels[isotope].mhz, data.get_result("search").resonances_hz
    if len(resonances_hz) == 1:
        return f"set ppm = {resonances_hz[data.step.label] / mhz:.3f} under [{isotope}] in the instrument file"
    shifts = ", ".join(f"{resonance_hz / mhz:.3f} under [{label}]" for label, resonance_hz in resonances_hz.items())
    return f"in the sample file set ppm to {shifts}; remove any ppm under [{isotope}] in the instrument file"


def _validate_couplings(data: SeriesData, fit: MultipletFit) -> str | None:
    """Compare each splitting with the sample file's, and with the coupled spin's if that has been measured."""
    label, sample = data.step.label, data.sample
    measured = {step.label for step in data.results if step.kind == "reference"}
    for other, j_hz, error_hz in zip(
        list_coupled_spins(sample, label), fit.couplings_hz, fit.couplings_err_hz, strict=True
    ):
        source, expected_hz = "the sample file gives", sample.get_coupling_hz(label, other)
        tolerance_hz = max(J_TOLERANCE * abs(expected_hz), J_TOLERANCE_HZ) + 5 * error_hz
        if other in measured:
            reference, index = data.get_reference(other), list_coupled_spins(sample, other).index(label)
            source, expected_hz = f"{other} shows", reference.couplings_hz[index]
            tolerance_hz = J_TOLERANCE_HZ + 5 * hypot(error_hz, reference.couplings_err_hz[index])
        if abs(j_hz - expected_hz) > tolerance_hz:
            return (
                f"the splitting by {other} is {abs(j_hz):.1f} Hz, but {source} {abs(expected_hz):.1f} Hz: check which "
                "sample is in the magnet"
            )
    return None

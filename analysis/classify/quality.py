"""Quality gates: faults that look like a result. Each function returns the reason of the first failed gate, or None."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, combinations
from math import degrees, hypot, radians

import numpy as np

from analysis.classify.controls import Controls, Estimate
from analysis.classify.multiplet import AveragedMultiplet, format_multiplets
from analysis.classify.populations import PopulationEstimate, estimate_populations
from analysis.classify.residuals import compute_residuals
from analysis.fitting import MultipletFit, validate_reference

MAX_OFFSET_RATIO = 0.05  # Of the strongest coupling. From about 0.09 an offset changes the pattern of a blank cue.
MAX_FLIP_ERROR = 0.22
MAX_INVERSION_LOSS = 0.22  # A pulse 22% off loses this much.
MAX_PHASE_SHIFT_DEG = 20.0
MAX_LEAKAGE = 0.5  # Of the pseudo-pure reference's line, in another of its lines.
MAX_THERMAL_DEVIATION = 0.2  # In thermal lines.
MAX_SIGNAL = 1.3
MIN_POPULATION = -0.1
MAX_MISFIT_RATIO = 0.6  # Of the largest line. Two spins that show different pure states reach 1.
MAX_REPAIRED_DISORDER = 0.3
MAX_PAIRED_RUN_COUNT = 8  # Bounds the search for two reversed runs.


def validate_controls(controls: Controls) -> str | None:
    """Check the controls on which every result depends."""
    return next(filter(None, _check_controls(controls)), None)


def validate_sign_checks(controls: Controls) -> str | None:
    """Check the controls on which every cued result depends."""
    labels = controls.models if controls.requires_sign_check else ()
    return next(filter(None, (_check_signs(controls, label) for label in labels)), None)


def validate_thermal_reference(label: str, fit: MultipletFit) -> str | None:
    """Check the thermal reference `fit` of the spin `label`."""
    problem = validate_reference(fit)
    causes = "its channel may be dead or off resonance, or the file may have another nucleus or frequency"
    return problem and f"the {label} reference {fit.source} is unusable: {problem}. Otherwise {causes}"


def validate_offset(controls: Controls, label: str, fit: MultipletFit) -> str | None:
    """Check that the spin `label` lies in `fit` where the pulses expect it."""
    offset_hz = controls.estimate_offset_hz(label, fit)
    max_hz = MAX_OFFSET_RATIO * controls.get_strongest_coupling_hz(label)
    if offset_hz and offset_hz.has_magnitude_above(max_hz, controls.sigmas):
        cause = f"{label} lies {offset_hz.value:+.1f} Hz from its carrier, which acts as a cue"
        return f"{cause}; expected at most {max_hz:.1f} Hz"
    return None


def validate_multiplets(multiplets: Mapping[str, AveragedMultiplet], controls: Controls) -> str | None:
    """Check that a case's fits mean what they seem to."""
    for label, multiplet in multiplets.items():
        if multiplet.problem:
            return f"{label}: {multiplet.problem}"
        if reason := next(filter(None, (validate_offset(controls, label, fit) for fit in multiplet.fits)), None):
            return reason
    return None


def validate_estimate(
    estimate: PopulationEstimate, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> str | None:
    """Check that `estimate`, which was made from `multiplets`, is that of a prepared state."""
    lines = format_multiplets(multiplets)
    if all(_is_thermal(multiplet) for multiplet in multiplets.values()):
        return f"the lines are those of thermal equilibrium ({lines}), so the sample was not prepared"
    if _compute_misfit_ratio(estimate, controls.sigmas) > MAX_MISFIT_RATIO:
        advice = describe_reversed_runs(estimate, multiplets, controls) or "check which data set is which"
        return f"the spins contradict each other ({lines}): {advice}"
    identity = np.eye(len(estimate.populations))
    noise, systematic = estimate.compute_errors(identity[estimate.populations.argmin()])
    is_negative = estimate.populations.min() < MIN_POPULATION - hypot(controls.sigmas * noise, systematic)
    deviation = estimate.populations - estimate.populations.mean()
    noise, systematic = estimate.compute_errors(deviation / (np.linalg.norm(deviation) or 1))
    if is_negative or estimate.signal > MAX_SIGNAL + hypot(controls.sigmas * noise, systematic):
        advice = (
            describe_reversed_runs(estimate, multiplets, controls)
            or "the sample was not prepared, or the receiver gain or phase changed"
        )
        extent = f"{estimate.populations.min():.2f} to {estimate.populations.max():.2f}"
        return f"no prepared state gives these lines ({lines}), which imply populations from {extent}: {advice}"
    return None


def describe_reversed_runs(
    estimate: PopulationEstimate, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> str | None:
    """Name the runs whose opposite sign would make the spins agree. The analysis never reverses one itself."""
    disorder = _compute_disorder(estimate, controls.sigmas)
    if disorder < -MIN_POPULATION or len(multiplets) == 1:
        return None
    repairs = []
    for label, multiplet in multiplets.items():
        for fits in chain(combinations(multiplet.fits, 1), combinations(multiplet.fits[:MAX_PAIRED_RUN_COUNT], 2)):
            runs = tuple(replace(fit, amplitudes=-fit.amplitudes) if fit in fits else fit for fit in multiplet.fits)
            trial = estimate_populations({**multiplets, label: replace(multiplet, fits=runs)}, controls)
            if (remainder := _compute_disorder(trial, 0)) < min(disorder, MAX_REPAIRED_DISORDER):
                # A reversed run also cancels signal, so the true repair restores the most.
                repairs.append((remainder - min(trial.signal, 1), " and ".join(fit.source for fit in fits)))
    if not repairs:
        return None
    names = ", or ".join(name for cost, name in sorted(repairs)[:2] if cost < min(repairs)[0] + 0.05)
    return f"the spins would agree if {names} had the opposite sign; if so, state 180 for it under [phase_deg]"


def _check_controls(controls: Controls) -> Iterator[str | None]:
    for label, fit in controls.reference.items():
        yield validate_thermal_reference(label, fit)
        yield validate_offset(controls, label, fit)
    for label, multiplet in controls.pulse_check.items():
        flip_error = controls.estimate_flip_error(label)
        if multiplet.problem:
            yield f"the {label} pulse check: {multiplet.problem}"
        if flip_error.has_magnitude_above(MAX_FLIP_ERROR, controls.sigmas / 2):
            yield f"the flip angle of {label} is off by {flip_error.value:+.0%}; expected at most {MAX_FLIP_ERROR:.0%}"
    for label, multiplet in controls.phase_check.items():
        shift_rad = controls.estimate_phase_shift_rad(label)
        if multiplet.problem:
            yield f"the {label} phase check: {multiplet.problem}"
        if shift_rad.has_magnitude_above(radians(MAX_PHASE_SHIFT_DEG), controls.sigmas / 2):
            yield (
                f"the {label} rf at low power is {degrees(shift_rad.value):+.0f}° out of phase with the hard pulses; "
                f"expected at most {MAX_PHASE_SHIFT_DEG:.0f}°"
                + ". Perhaps the sign of a phase or offset is reversed"
                * (abs(degrees(shift_rad.value)) > 150)
            )
    for label in controls.pseudo_pure:
        yield _check_pseudo_pure(controls, label)


def _check_pseudo_pure(controls: Controls, label: str) -> str | None:
    multiplet, scale = controls.pseudo_pure[label], controls.scales[label]
    if multiplet.problem:
        return f"the {label} pseudo-pure reference: {multiplet.problem}"
    values, covariance = controls.scale_lines(label, multiplet)
    leakage = map(Estimate, values[1:], np.sqrt(covariance.diagonal()[1:]), strict=True)
    if scale.value < 2 * controls.sigmas * scale.error or any(
        line.has_magnitude_above(MAX_LEAKAGE, 2) for line in leakage
    ):
        return f"the {label} pseudo-pure reference shows {multiplet.format_lines()}; expected one positive line"
    return None


def _check_signs(controls: Controls, label: str) -> str | None:
    if label not in controls.sign_check or label not in controls.pseudo_pure:
        return (
            f"the sign of the {label} offset is unchecked, and a reversed one inverts every cued answer: add its "
            "sign check and pseudo-pure reference, or set confirmed = true under [signs]"
        )
    multiplet = controls.sign_check[label]
    loss = controls.estimate_inversion_loss(label)
    if controls.inverts_all_lines:
        lines = [Estimate(loss.value - 1, loss.error), Estimate(1 - loss.value, loss.error)]
    else:
        indices = controls.reference_lines[label], len(multiplet.amplitudes) - 1 - controls.reference_lines[label]
        lines = [Estimate(multiplet.amplitudes[index], multiplet.errors[index]) for index in indices]
    signs = [np.sign(line.value) * line.has_magnitude_above(0, controls.sigmas) for line in lines]
    if signs == [1, -1]:
        return f"the {label} sign check came out inverted, so the sign of an offset or phase is reversed"
    if signs != [-1, 1]:
        return (
            f"the {label} sign check shows {multiplet.format_lines()}; expected an inversion: "
            "check the shape's power and the carrier"
        )
    if loss.value - controls.sigmas * loss.error > MAX_INVERSION_LOSS:
        return f"the {label} sign check inverted only {1 - loss.value:.0%} of its line, so the rf amplitude is far off"
    return None


def _is_thermal(multiplet: AveragedMultiplet) -> bool:
    """Unresolved lines have large errors one by one, so the precise components are compared."""
    values, variances = compute_residuals(multiplet.amplitudes - 1, multiplet.covariance)
    is_near = np.abs(values) < MAX_THERMAL_DEVIATION + 2 * np.sqrt(variances)
    return bool(is_near.all() and abs(multiplet.amplitudes.mean() - 1) < MAX_THERMAL_DEVIATION)


def _compute_misfit(estimate: PopulationEstimate, sigmas: float) -> float:
    """Return the largest component of the lines that no populations explain, less `sigmas` of its noise."""
    values, variances = compute_residuals(estimate.lines, estimate.noise_covariance, estimate.design)
    return float((np.abs(values) - sigmas * np.sqrt(variances)).max(initial=0))


def _compute_misfit_ratio(estimate: PopulationEstimate, sigmas: float) -> float:
    is_precise = estimate.noise_covariance.diagonal() < 1
    return _compute_misfit(estimate, sigmas) / max(np.abs(estimate.lines[is_precise]).max(initial=0), 0.1)


def _compute_disorder(estimate: PopulationEstimate, sigmas: float) -> float:
    """Return the misfit plus the most negative population, both of which a reversed run leaves."""
    return _compute_misfit(estimate, sigmas) + max(0, -estimate.populations.min())

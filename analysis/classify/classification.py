"""One state's classification: the gates, the estimate, the decision, and which spin to observe next."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from analysis.classify import quality
from analysis.classify.controls import Controls
from analysis.classify.decision import (
    Margin,
    Pattern,
    compute_margins,
    convert_to_patterns,
    find_likely_states,
    format_patterns,
    rank_states,
)
from analysis.classify.multiplet import AveragedMultiplet, format_multiplets
from analysis.classify.notes import has_large_quadrature, list_case_notes
from analysis.classify.populations import PopulationEstimate, estimate_populations
from analysis.classify.systematic import compute_pulse_loss

NEGLIGIBLE_NOISE = 0.004  # Of the pseudo-pure reference's line. More scans would not change a margin.
MIN_LINE = 0.02  # In the same unit. A line must exceed its noise by this much to count as a signal.


@dataclass(frozen=True, eq=False)
class Classification:
    patterns: tuple[Pattern, ...] = ()
    reason: str | None = None  # Why there are none.
    most_likely: tuple[Pattern, ...] | None = None  # None if there is no signal, or a gate has failed.
    margin: Margin | None = None  # The narrowest one of `most_likely`.
    estimate: PopulationEstimate | None = None
    notes: tuple[str, ...] = ()
    next_spins: tuple[str, ...] = ()  # Those on which more scans could settle or confirm it, the most useful first.

    @property
    def name(self) -> str:
        return "recognized" if self.patterns else "undecided"


def classify_state(
    multiplets: Mapping[str, AveragedMultiplet], controls: Controls, *, cued: bool = True
) -> Classification:
    """Return the patterns that `multiplets`, by spin label, show. `cued` says only if offsets were played."""
    if reason := quality.validate_controls(controls) or quality.validate_multiplets(multiplets, controls):
        return Classification(reason=reason)
    assigned = {label: one for label, one in multiplets.items() if label in controls.reference_lines}
    if not assigned:
        return Classification(
            reason=f"nothing says which line of {' or '.join(multiplets)} belongs to which state of the other spins: "
            "give a pseudo-pure reference under [ground], a calibration or [left_partner]"
        )
    estimate = estimate_populations(assigned, controls)
    notes = tuple(list_case_notes(estimate, assigned, controls))
    if reason := (cued and quality.validate_sign_checks(controls)) or quality.validate_estimate(
        estimate, assigned, controls
    ):
        return Classification(reason=reason, estimate=estimate, notes=notes)
    return replace(_decide_patterns(estimate, assigned, controls), estimate=estimate, notes=notes)


def _decide_patterns(
    estimate: PopulationEstimate, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> Classification:
    states = find_likely_states(estimate.populations)
    margin = _find_narrowest_margin(estimate, states, controls.sigmas)
    unobserved = tuple(label for label in controls.reference_lines if label not in multiplets)
    noisy = _rank_noisy_spins(estimate, margin, multiplets, controls) if not margin.is_met(controls.sigmas) else ()
    if not margin.is_met(controls.sigmas) and (reduced := _decide_without_noisiest(estimate, multiplets, controls)):
        states, margin = reduced
    patterns = convert_to_patterns(states, len(estimate.populations))
    if margin.is_met(controls.sigmas):
        # Several lines are also what a failed preparation leaves, so there the other spins must confirm them.
        return Classification(
            patterns, None, patterns, margin, next_spins=noisy + unobserved if len(states) > 1 else ()
        )
    if not (np.abs(estimate.lines) > controls.sigmas * np.sqrt(estimate.noise_covariance.diagonal()) + MIN_LINE).any():
        lines = format_multiplets(multiplets)
        return Classification(reason=f"no line stands above the noise ({lines})", next_spins=noisy + unobserved)
    advice = _suggest_remedy(estimate, margin, multiplets, controls, noisy)
    reason = (
        f"most likely {format_patterns(patterns)}, by a margin of {margin.value:.3f} over "
        f"{_describe_alternative(estimate, margin)}, where {margin.compute_required(controls.sigmas):.3f} is required: "
        + advice
    )
    return Classification((), reason, patterns, margin, next_spins=noisy + unobserved)


def _find_narrowest_margin(estimate: PopulationEstimate, states: NDArray[np.intp], sigmas: float) -> Margin:
    return min(compute_margins(estimate, states), key=lambda margin: margin.value - margin.compute_required(sigmas))


def _decide_without_noisiest(
    estimate: PopulationEstimate, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> tuple[NDArray[np.intp], Margin] | None:
    """A spin that is too noisy to decide only has to agree, so that observing it never costs a verdict."""
    if len(multiplets) == 1:
        return None
    variances = estimate.noise_covariance.diagonal()
    noisiest = max(multiplets, key=lambda label: variances[estimate.line_labels == label].min())
    reduced = estimate_populations({label: one for label, one in multiplets.items() if label != noisiest}, controls)
    states = find_likely_states(reduced.populations)
    margin = _find_narrowest_margin(reduced, states, controls.sigmas)
    agrees = all(one.may_be_met for one in compute_margins(estimate, states))
    return (states, margin) if agrees and margin.is_met(controls.sigmas) else None


def _rank_noisy_spins(
    estimate: PopulationEstimate, margin: Margin, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> tuple[str, ...]:
    """Return the spins whose noise limits `margin`, by the variance that one more scan would remove."""
    if not margin.may_be_met:
        return ()
    parts = estimate.split_noise_variance(margin.weights)
    # The controls' noise is in each part too, and no scan of this case removes that.
    own_errors = {label: one.errors.min() / controls.scales[label].value for label, one in multiplets.items()}
    labels = [label for label in parts if own_errors[label] > max(NEGLIGIBLE_NOISE, margin.allowance / 20)]
    return tuple(sorted(labels, key=lambda label: -parts[label] / multiplets[label].scan_count))


def _describe_alternative(estimate: PopulationEstimate, margin: Margin) -> str:
    state_count = len(estimate.populations)
    if not margin.alternative_count:
        return "the next state"
    if margin.alternative_count > state_count // 2:
        return "a reversed sign"
    return format_patterns(
        convert_to_patterns(rank_states(estimate.populations)[: margin.alternative_count], state_count)
    )


def _suggest_remedy(
    estimate: PopulationEstimate,
    margin: Margin,
    multiplets: Mapping[str, AveragedMultiplet],
    controls: Controls,
    noisy_spins: tuple[str, ...],
) -> str:
    if noisy_spins and margin.value > margin.allowance:
        factor = (controls.sigmas * margin.noise_error) ** 2 / (margin.value**2 - margin.allowance**2)
        if factor < 1000:
            return f"about {ceil(factor)} times the scans on {noisy_spins[0]} should settle it"
    if reversed_runs := quality.describe_reversed_runs(estimate, multiplets, controls):
        return reversed_runs
    remedies = [f"add scans on {noisy_spins[0]}"] if noisy_spins else []
    if unobserved := [label for label in controls.models if label not in multiplets]:
        remedies.append(f"record {' and '.join(unobserved)}")
    if sum(compute_pulse_loss(controls, label) for label in controls.reference) ** 2 > estimate.systematic_variance / 4:
        remedies.append("run labctl calibrate, since the controls show errors of the pulses")
    if any(has_large_quadrature(estimate, one, label, controls) for label, one in multiplets.items()):
        remedies.append("check the receiver's phase, which [phase_deg] can state for each file")
    return ", or ".join(remedies) or "more scans won't settle it, so improve the preparation or the ramp"

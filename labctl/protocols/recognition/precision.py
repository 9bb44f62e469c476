"""How precise each control must be, so that its own noise hardly enters a verdict."""

from collections.abc import Callable
from math import radians

from analysis.classify import Controls

MIN_REFERENCE_SIGMAS, MIN_PSEUDO_PURE_SIGMAS = 15, 25
MAX_SIGN_CHECK_ERROR = 0.08  # Its lines are about 0.7 of thermal ones.
MAX_FLIP_NOISE = 0.025
MAX_PHASE_NOISE_DEG = 6.0

# By key in the measurements file.
_IS_PRECISE: dict[str, Callable[[Controls, str], object]] = {
    "reference": lambda controls, label: controls.reference[label].signal_to_noise > MIN_REFERENCE_SIGMAS,
    "pulse_check": lambda controls, label: controls.estimate_flip_error(label).error < MAX_FLIP_NOISE,
    "phase_check": lambda controls, label: controls.phase_check[label].errors.min() < radians(MAX_PHASE_NOISE_DEG),
    "ground": lambda controls, label: controls.scales[label].has_magnitude_above(0, MIN_PSEUDO_PURE_SIGMAS),
    "signs": lambda controls, label: controls.sign_check[label].errors.min() < MAX_SIGN_CHECK_ERROR,
}


def list_noisy_spins(controls: Controls, key: str) -> list[str]:
    """Return the labels of the spins on which the control `key` needs more scans."""
    measured = {"pulse_check": controls.pulse_check, "phase_check": controls.phase_check, "signs": controls.sign_check}
    return [label for label in measured.get(key, controls.reference) if not _IS_PRECISE[key](controls, label)]

"""Seeded hardware imperfections for a mock, like those of an instrument before its first calibration."""

from itertools import batched
from typing import Any

import numpy as np

from labctl.settings.instruments.virtual import SIGNS, HardwareImperfections
from labctl.spin_system import ISOTOPES


def detuned(seed: int) -> HardwareImperfections:
    """Return imperfections drawn from `seed`, independently for every isotope.

    Pulse lengths are 5 to 15% off, carriers 10 to 30 Hz off, and low-power fields 2 to 5% off. The receiver phase
    and the phase shift at low power are uniform, and each sign is reversed with probability 0.5.
    """
    rng = np.random.default_rng(seed)
    table: dict[str, Any] = {"rf_scale": {}, "drift_hz": {}, "weak_rf_scale": {}, "receiver_phase_deg": {}}
    reversed_signs = []

    def draw_error(minimum: float, maximum: float) -> float:
        return float(rng.choice((-1, 1)) * rng.uniform(minimum, maximum))

    # The order of the draws fixes what a seed means, and a stored calibration of a mock depends on that.
    for isotopes in batched(ISOTOPES, 2, strict=False):
        table["rf_scale"] |= {isotope: 1 / (1 + draw_error(0.05, 0.15)) for isotope in isotopes}
        table["drift_hz"] |= {isotope: draw_error(10, 30) for isotope in isotopes}
        table["weak_rf_scale"] |= {isotope: 1 + draw_error(0.02, 0.05) for isotope in isotopes}
        table["receiver_phase_deg"] |= {isotope: 180 + draw_error(0, 180) for isotope in isotopes}
        reversed_signs += [f"{isotope} {sign}" for isotope in isotopes for sign in SIGNS if rng.random() < 0.5]
    table["weak_phase_deg"] = {isotope: float(rng.uniform(-180, 180)) for isotope in ISOTOPES}
    return HardwareImperfections.model_validate(table | {"reversed": reversed_signs})

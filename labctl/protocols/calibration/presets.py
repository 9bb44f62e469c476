"""How a calibration trades spectrometer time against precision."""

from collections.abc import Mapping
from dataclasses import dataclass

from labctl.protocols.calibration.steps import TITLES, Kind


@dataclass(frozen=True)
class CalibrationPreset:
    """The points of each curve, the recycle delays, and the errors at which scans are added or a value is refused."""

    hard_flips_deg: tuple[int, ...]  # Uneven, so that no faster nutation fits them too.
    weak_flips_deg: tuple[int, ...]
    recovery_delays: tuple[float, ...]  # In T1.
    echo_times: tuple[float, ...]  # In T2.
    recycle_delays: Mapping[Kind, float]  # In T1 of the spins that are driven,
    relayed_recycle_delays: Mapping[Kind, float]  # and the same where a relay detects them.
    observed_recycle_delay: float  # In T1 of the spin that a relay observes.
    target_errors: Mapping[Kind, float]  # What noise may leave, at 1σ: Hz for "reference", ° for "offset", or relative.
    max_errors: Mapping[Kind, float]  # The largest relative error of a curve's value that is stored.
    max_refinement_s: float  # A value that may already be stored gets no further batch that takes longer.


DEFAULT_PRESET = CalibrationPreset(
    hard_flips_deg=(70, 135, 205, 280, 360, 450),
    weak_flips_deg=(70, 135, 205, 280, 360, 450),
    recovery_delays=(0.03, 0.35, 0.7, 1.1, 1.6, 4.0),
    echo_times=(0.048, 0.32, 0.96, 1.28, 1.6),
    recycle_delays=dict.fromkeys(TITLES, 5),
    relayed_recycle_delays=dict.fromkeys(TITLES, 5),
    observed_recycle_delay=5,
    target_errors={"reference": 0.02, "offset": 2, "pulse": 0.002, "weak": 0.003, "t1": 0.011, "t2": 0.011},
    max_errors={"pulse": 0.01, "weak": 0.02, "t1": 0.05, "t2": 0.05},
    max_refinement_s=3600,
)

# A scan that ends with its spin saturated leaves the same state at every point of a curve, so the next needs no full
# recovery, and 1.2·T1 gives the most signal in a given time. That nearly holds for T1, T2 and every relay.
FAST_PRESET = CalibrationPreset(
    hard_flips_deg=(70, 160, 255, 350, 450),
    weak_flips_deg=(70, 160, 260, 370),
    recovery_delays=(0.03, 0.5, 1.2, 3.0),
    echo_times=(0.05, 0.8, 1.3),
    recycle_delays=dict.fromkeys(TITLES, 1.2) | {"pulse": 4, "weak": 4, "signs": 3, "t1": 3, "t2": 2.5},
    relayed_recycle_delays=dict.fromkeys(TITLES, 1.2) | {"pulse": 2, "weak": 2},
    observed_recycle_delay=0,
    target_errors={"reference": 0.1, "offset": 4, "pulse": 0.005, "weak": 0.008, "t1": 0.04, "t2": 0.04},
    max_errors={"pulse": 0.015, "weak": 0.03, "t1": 0.1, "t2": 0.1},
    max_refinement_s=300,
)

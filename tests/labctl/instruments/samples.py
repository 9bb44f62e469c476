"""Samples, acquisitions and an independent line integration, for the tests of every driver."""

import numpy as np

from labctl.settings.sample import Sample, load_sample
from pulseprograms.crushers import choose_crushers
from pulseprograms.preparations import make_preparation, make_uniform_superposition
from pulseprograms.ramps import make_linear_schedule, make_ramp
from pulseprograms.readouts import append_readout, make_thermal_reference
from pulseprograms.sequence import Acquisition, Sequence, Stage

FORMATE, PHOSPHITE = load_sample("formate"), load_sample("dimethyl phosphite")
TIMES = {"t1_s": 2.0, "t2_s": 0.2}
THREE_ISOTOPES = Sample.model_validate(
    {
        "name": "amide",
        "j_hz": {"1H-13C": 190, "1H-15N": -90, "13C-15N": -15},
        **{label: {"ppm": ppm, **TIMES} for label, ppm in (("1H", 8), ("13C", 165), ("15N", 112))},
    }
)
THREE_FLUORINES = Sample.model_validate(
    {
        "name": "trifluoro",
        "j_hz": {"F1-F2": 70, "F1-F3": 48, "F2-F3": -128},
        **{label: {"isotope": "19F", "ppm": ppm, **TIMES} for label, ppm in (("F1", -88), ("F2", -113), ("F3", -150))},
    }
)
# Its first spin has the lower frequency, so the sample's order is not that of a bench's channels.
CARBON_AND_TWO_FLUORINES = Sample.model_validate(
    {
        "name": "difluoro",
        "spins": ["C", "F1", "F2"],
        "j_hz": {"C-F1": -290, "C-F2": -230, "F1-F2": 65},
        "C": {"isotope": "13C", "ppm": 154, **TIMES},
        **{label: {"isotope": "19F", "ppm": ppm, **TIMES} for label, ppm in (("F1", -88), ("F2", -113))},
    }
)


def make_acquisition(*elements, observe="1H", scan_count=1, **options):
    return Acquisition("test", Sequence((Stage("test", elements),), observe), scan_count, 20, **options)


def make_thermal(observe="1H", scan_count=1, **options):
    return Acquisition("test", make_thermal_reference(observe), scan_count, 20, **options)


def make_recall(cue=(-1, 0), observe="1H", *, preparation="temporal", run_index=-1, scan_count=2, **schedule):
    """Return the paper's experiment on formate."""
    pair = FORMATE.get_spin_pair()
    ramp = make_ramp(make_linear_schedule(-1, **schedule), cue, pair.isotopes)
    stages = (*make_preparation(preparation, pair)[run_index], make_uniform_superposition(pair.isotopes), ramp)
    crusher = choose_crushers(pair.relative_gammas)[-1] if preparation == "spatial" else None
    return Acquisition("test", append_readout(stages, observe, crusher), scan_count, 20)


def integrate_lines(signal, offsets_hz, t2_s):
    """Return the complex amplitudes per scan of Lorentzian lines at `offsets_hz`, by linear least squares."""
    times_s = (np.arange(signal.samples.size) - signal.group_delay_points) / signal.spectral_width_hz
    is_settled = times_s > 30 / signal.spectral_width_hz
    basis = np.exp(np.outer(times_s[is_settled], 2j * np.pi * np.asarray(offsets_hz) - 1 / t2_s))
    return np.linalg.lstsq(basis, signal.samples[0, is_settled])[0] / signal.scan_count

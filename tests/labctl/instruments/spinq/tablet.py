"""A mock tablet with the real driver connected to it."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from analysis.readers import read_signal
from labctl.instruments.mocks.spinq import serve_mock_tablet
from labctl.instruments.mocks.spinq.magnet import LORENTZIAN_WIDTH_HZ
from labctl.instruments.spinq import SpinQSpectrometer
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import HardwareImperfections
from labctl.settings.sample import Sample
from labctl.spin_system import ISOTOPES
from tests.labctl.instruments.samples import PHOSPHITE, integrate_lines

PAIR = Sample.model_validate(PHOSPHITE.model_dump() | {"name": "pair"})  # The mock gives it no methyl protons.
J_HZ = 697.4


@dataclass
class ServedTablet:
    path: Path
    tablet: Any
    instrument: Any
    config: Any

    def acquire_signal(self, acquisition, config=None, on_poll=lambda: None, **settings):
        directory = Path(mkdtemp(dir=self.path.parent))
        driver = SpinQSpectrometer(self.instrument.model_copy(update=settings))
        driver.acquire_data_set(acquisition, config or self.config, directory, on_poll)
        return read_signal(directory)


@contextmanager
def serve_tablet(directory, faults=(), sample=PAIR, timeout_s=30, **imperfections):
    """By default the lines are Lorentzian and there is no noise."""
    imperfections = HardwareImperfections.model_validate({"noise": 0, "shim_hz": 1e-6} | imperfections)
    with serve_mock_tablet(directory, imperfections, sample=sample, faults=faults, timeout_s=timeout_s) as served:
        instrument = load_instrument(served[0]).bind_sample(sample)
        yield ServedTablet(*served, instrument, instrument.make_config(sample))


def measure_doublet(signal, center_hz=0.0):
    """Return the complex amplitudes of the lower and the upper line of `PAIR`."""
    rate_per_s = 1 / PAIR[signal.isotope].t2_s + np.pi * LORENTZIAN_WIDTH_HZ * ISOTOPES[signal.isotope].relative_gamma
    return integrate_lines(signal, center_hz + np.array([-J_HZ, J_HZ]) / 2, 1 / rate_per_s)

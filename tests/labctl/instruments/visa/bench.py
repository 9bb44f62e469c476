"""A mock bench with the real driver connected to it."""

import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import tomli_w

from analysis.fitting import fit_doublet
from analysis.readers import read_signal
from labctl.instruments.connect import open_spectrometer
from labctl.instruments.mocks.visa import serve_mock_bench
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import HardwareImperfections
from tests.labctl.instruments.samples import FORMATE


@dataclass
class ConnectedBench:
    path: Path
    mock: Any
    spectrometer: Any
    config: Any

    def acquire_data_set(self, acquisition, on_poll=lambda: None):
        directory = Path(mkdtemp(dir=self.path.parent))
        self.spectrometer.acquire_data_set(acquisition, self.config, directory, on_poll)
        return directory

    def acquire_doublet(self, acquisition, reference=None):
        return fit_doublet(read_signal(self.acquire_data_set(acquisition)), FORMATE.j_hz, reference=reference)

    @property
    def is_safe(self):
        return self.mock.generator.is_off and not self.mock.scope.is_running and not self.mock.sent_continuous_rf


def edit_instrument_file(path, changes):
    """Set each "key" or "table.key" of `changes`."""
    settings = tomllib.loads(path.read_text())
    for name, value in changes.items():
        table, _, key = name.rpartition(".")
        (settings[table] if table else settings)[key] = value
    path.write_text(tomli_w.dumps(settings))


@contextmanager
def connect_bench(directory, imperfections=None, edits=None, sample=FORMATE, **options):
    """Noise is off unless `imperfections` sets it."""
    imperfections = HardwareImperfections.model_validate({"noise": 0} | (imperfections or {}))
    with serve_mock_bench(directory, imperfections, sample=sample, **options) as (path, mock):
        edit_instrument_file(path, edits or {})
        instrument = load_instrument(path)
        with open_spectrometer(instrument, sample, 0) as spectrometer:
            yield ConnectedBench(path, mock, spectrometer, instrument.make_config(sample))

"""The virtual back end: it writes Bruker files and hands them to the simulated console."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from labctl.instruments.virtual.console import Console
from labctl.instruments.virtual.hardware import Hardware
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.sample import Sample
from pulseprograms.bruker import Program, write_program
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition


class VirtualSpectrometer:
    """A `Spectrometer` that holds `sample`. `seed` determines its noise and its receivers' phases."""

    def __init__(self, instrument: VirtualInstrument, sample: Sample, seed: int) -> None:
        self.console = Console(Hardware(instrument, sample, imperfections=instrument, seed=seed))
        self._rendered: dict[str, tuple[Acquisition, SpectrometerConfig, Program]] = {}

    def check_connection(self, config: SpectrometerConfig) -> list[str]:
        hardware = self.console.hardware
        spins = ", ".join(hardware.ensemble.system.labels)
        return [f"simulated spins {spins} of {hardware.sample.name}; no hardware is involved"]

    def render_files(self, acquisition: Acquisition, config: SpectrometerConfig) -> dict[str, str]:
        program = write_program(acquisition, config)
        self._rendered[acquisition.name] = acquisition, config, program
        return program.get_files()

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, directory: Path, on_poll: Callable[[], None]
    ) -> None:
        # Noise that depends on the name alone makes a resumed run equal to an uninterrupted one.
        rng = np.random.default_rng([self.console.hardware.seed, *acquisition.name.encode()])
        rendered = self._rendered.pop(acquisition.name, None)
        program = (
            rendered[2] if rendered and rendered[:2] == (acquisition, config) else write_program(acquisition, config)
        )
        self.console.acquire_data_set(program, directory, rng)

    def close(self) -> None:
        pass

"""Starts the mock tablet, and writes the instrument file that describes it."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from labctl.errors import InputError
from labctl.instruments.mocks.instrument_file import claim_instrument_file, write_instrument_file
from labctl.instruments.mocks.spinq.magnet import MockMagnet
from labctl.instruments.mocks.spinq.server import run_tablet_server
from labctl.instruments.mocks.spinq.tablet import MockTablet
from labctl.settings.instruments.spinq import CHANNEL_ISOTOPES, SpinQInstrument
from labctl.settings.instruments.virtual import HardwareImperfections
from labctl.settings.sample import Sample, load_sample
from labctl.spin_system import ISOTOPES

PROTON_MHZ = 27.0
PULSE_90_US = 40.0
LIMITS = {"hard_pulse_us": 250, "long_pulse_hz": 1500, "long_pulse_ms": 20, "rf_duty": 0.01, "min_recycle_s": 1}


@contextmanager
def serve_mock_tablet(
    directory: str | Path,
    imperfections: HardwareImperfections | None = None,
    *,
    sample: str | Path | Sample = "dimethyl phosphite",
    faults: Iterable[str] = (),
    seed: int = 0,
    timeout_s: float = 30.0,
) -> Iterator[tuple[Path, MockTablet]]:
    """Serve a mock that holds `sample`. Yield its instrument file in `directory`, and the mock.

    `faults` are given as for `--fault`, `seed` seeds the noise and the gains, and `timeout_s` goes into the file.
    """
    sample, imperfections = load_sample(sample), imperfections or HardwareImperfections.model_validate({})
    if others := [isotope for isotope in sample.isotopes if isotope not in CHANNEL_ISOTOPES]:
        raise InputError(f"sample {sample.name!r} needs {others[0]}; a Gemini Lab has {' and '.join(CHANNEL_ISOTOPES)}")
    sample.require_relaxation_times("a mock")
    frequencies_mhz = {name: round(ISOTOPES[name].compute_frequency_mhz(PROTON_MHZ), 4) for name in CHANNEL_ISOTOPES}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
        table = {
            **{"kind": "spinq", "name": "mock SpinQ Gemini Lab", "host": host, "port": port},
            **{"timeout_s": timeout_s, "mock_clock": True},
            **{isotope: {"mhz": mhz, "pulse_90_us": PULSE_90_US} for isotope, mhz in frequencies_mhz.items()},
            "limits": LIMITS,
        }
        magnet = MockMagnet(SpinQInstrument.from_table(table, "the mock"), sample, imperfections, seed)
        tablet = MockTablet(magnet, {isotope: mhz * 1e6 for isotope, mhz in frequencies_mhz.items()}, faults)
        path = claim_instrument_file(Path(directory))
        with run_tablet_server(tablet, listener):
            write_instrument_file(path, table)
            try:
                yield path, tablet
            finally:
                path.unlink(missing_ok=True)  # Other programs may reuse its port.


@contextmanager
def mock_spinq(
    directory: str | Path, imperfections: HardwareImperfections | None = None, **options: Any
) -> Iterator[Path]:
    """Serve a mock in this process, and yield its instrument file. The arguments are those of `serve_mock_tablet`."""
    with serve_mock_tablet(directory, imperfections, **options) as (path, _):
        yield path

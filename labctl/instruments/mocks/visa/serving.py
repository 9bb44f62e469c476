"""Starts the mock bench, and writes the instrument file that describes it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

from labctl.instruments.mocks.instrument_file import claim_instrument_file, make_probe_tables, write_instrument_file
from labctl.instruments.mocks.visa.bench import MockBench
from labctl.instruments.mocks.visa.faults import BenchFault
from labctl.instruments.mocks.visa.probe import MockProbe
from labctl.instruments.mocks.visa.server import create_listener, format_address, serve_instrument
from labctl.settings.instruments.virtual import HardwareImperfections
from labctl.settings.instruments.visa import VisaInstrument
from labctl.settings.sample import Sample, load_sample

VOLTS_PP = (1.0, 2.0)  # In the order of the sample's isotopes.


@dataclass(frozen=True)
class BenchSpecification:
    if_hz: float
    pulses_90_us: tuple[float, float]  # In the order of the sample's isotopes.
    rate_msa_s: float
    slow_rate_msa_s: float
    max_scope_rate_msa_s: float
    image_ratio: float = 0.0  # The rejected sideband's amplitude, relative to the passed one's.


LOW_RATE_BENCH = BenchSpecification(100e3, (25, 30), 1, 1, 0.32)  # Few samples, so that a scan takes milliseconds.
FULL_RATE_BENCH = BenchSpecification(200e3, (10, 12), 10, 2, 5000, image_ratio=0.05)


@contextmanager
def serve_mock_bench(
    directory: str | Path,
    imperfections: HardwareImperfections | None = None,
    *,
    sample: str | Path | Sample = "formate",
    faults: Iterable[str] = (),
    seed: int = 0,
    specification: BenchSpecification = LOW_RATE_BENCH,
    timeout_s: float = 5.0,
) -> Iterator[tuple[Path, MockBench]]:
    """Serve a mock with a channel for each isotope of `sample`. Yield its instrument file in `directory`, and the mock.

    `faults` are given as for `--fault`, `seed` seeds the noise, and `timeout_s` goes into the instrument file.
    """
    sample, imperfections = load_sample(sample), imperfections or HardwareImperfections.model_validate({})
    sample.require_relaxation_times("a mock")
    with create_listener() as generator, create_listener() as scope:
        table = _make_instrument_table(sample, specification)
        for role, listener in (("generator", generator), ("scope", scope)):
            table[role] = {"address": format_address(listener), "timeout_s": timeout_s, **table[role]}
        instrument = VisaInstrument.from_table(table, f"sample {sample.name!r}")
        probe = MockProbe(instrument, sample, imperfections, seed, specification.image_ratio)
        bench = MockBench(probe, specification.max_scope_rate_msa_s * 1e6, seed)
        bench.faults += map(BenchFault.from_text, faults)
        path = claim_instrument_file(Path(directory))
        with serve_instrument(bench, "generator", generator), serve_instrument(bench, "scope", scope):
            write_instrument_file(path, table)
            try:
                yield path, bench
            finally:
                path.unlink(missing_ok=True)  # Other programs may reuse its ports.


@contextmanager
def mock_visa(
    directory: str | Path, imperfections: HardwareImperfections | None = None, **options: Any
) -> Iterator[Path]:
    """Serve a mock in this process, and yield its instrument file. The arguments are those of `serve_mock_bench`."""
    with serve_mock_bench(directory, imperfections, **options) as (path, _):
        yield path


def _make_instrument_table(sample: Sample, specification: BenchSpecification) -> dict[str, Any]:
    tables = make_probe_tables(sample)
    for isotope, pulse_90_us, volts_pp in zip(sample.isotopes, cycle(specification.pulses_90_us), cycle(VOLTS_PP)):
        carrier_mhz = tables[isotope]["mhz"] * (1 + (sample.get_center_ppm(isotope) or 0) / 1e6)
        lo_mhz = round(carrier_mhz - specification.if_hz / 1e6, 4)
        tables[isotope] |= {"pulse_90_us": pulse_90_us, "lo_mhz": lo_mhz, "volts_pp": volts_pp}
    limits = {key: value for key, value in tables["limits"].items() if not key.startswith("gradient")}
    return {
        "kind": "visa",
        "name": "mock VISA bench",
        "mock_clock": True,
        "generator": {"rate_msa_s": specification.rate_msa_s, "slow_rate_msa_s": specification.slow_rate_msa_s},
        "scope": {},
        **tables,
        "limits": limits | {"hard_pulse_us": 10 * specification.pulses_90_us[0]},
    }

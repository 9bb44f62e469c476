"""Tests an instrument's file, limits and connection without rf."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labctl.errors import InputError
from labctl.instruments.connect import create_driver, open_spectrometer
from labctl.settings.experiment import LinearRamp
from labctl.settings.instruments import Instrument, load_instrument
from labctl.settings.sample import BUILT_IN, Sample, load_sample
from pulseprograms.bruker import write_program
from pulseprograms.crushers import choose_crushers
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.preparations import make_preparation, make_uniform_superposition
from pulseprograms.ramps import make_ramp
from pulseprograms.readouts import append_readout
from pulseprograms.sequence import Acquisition, Stage, Y, make_pulse


@dataclass(frozen=True, repr=False)
class CheckResult:
    instrument: str
    kind: str
    simulated: bool
    findings: tuple[str, ...]

    def __repr__(self) -> str:
        title = f"{self.instrument}: {self.kind}{', simulated' * self.simulated}. No rf was sent."
        return "\n".join([title, *(f"  {finding}" for finding in self.findings)])

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "findings": list(self.findings)}


def check_instrument(path: str | Path, sample: str | Path | Sample | None = None) -> CheckResult:
    """Test the instrument file `path` on the channels that `sample` needs. Raise at the first failed test.

    The default `sample` is the first built-in one that the instrument has the channels for.
    """
    instrument = load_instrument(path)
    sample = _choose_sample(instrument, path) if sample is None else load_sample(sample)
    try:
        instrument = instrument.bind_sample(sample)
        findings = _check_limits(instrument, sample)
    except (InputError, LimitError) as error:
        raise InputError(f"{path}: {error}") from None
    if instrument.kind != "manual":
        with open_spectrometer(instrument, sample, seed=0) as spectrometer:
            findings += spectrometer.check_connection(instrument.make_config(sample))
    return CheckResult(str(path), instrument.kind, instrument.simulated, tuple(findings))


def _choose_sample(instrument: Instrument, path: str | Path) -> Sample:
    for sample in BUILT_IN.values():
        if instrument.kind == "virtual" or all(isotope in instrument for isotope in sample.isotopes):
            return sample
    raise InputError(f"{path}: no built-in sample fits its channels, {', '.join(instrument.entries)}; give --sample")


def _check_limits(instrument: Instrument, sample: Sample) -> list[str]:
    config = instrument.make_config(sample)
    render = write_program if instrument.kind == "manual" else create_driver(instrument, sample, seed=0).render_files
    recycle_s = max(config.limits.min_recycle_s, *(5 * (spin.t1_s or 0) for _, spin in sample.items()))
    pair = sample.get_spin_pair() if sample.is_unlike_pair else None
    crusher = choose_crushers(pair.relative_gammas)[-1] if pair and config.has_gradients else None

    def render_stages(name: str, *stages: Stage) -> None:
        for isotope in config.isotopes:
            sequence = append_readout(stages, isotope, crusher)
            render(Acquisition(name, sequence, sequence.cycle_length, recycle_s), config)

    render_stages("inversion", Stage("invert", (make_pulse(180, Y, *config.isotopes),)))
    findings = [f"the limits allow 90 and 180 degree pulses on {', '.join(config.isotopes)}"]
    if not pair:
        return findings
    preparation = make_preparation("spatial" if config.has_gradients else "temporal", pair)[-1]
    schedule = LinearRamp().scale_to_coupling(pair.j_hz).make_schedule(-1, (-1, 0), pair.j_hz)
    try:
        ramp = make_ramp(schedule, (-1, 0), pair.isotopes)
        render_stages("ramp", *preparation, make_uniform_superposition(pair.isotopes), ramp)
    except ProgramError as error:  # A weaker or shorter ramp may still fit.
        return [*findings, f'the paper\'s ramp would be refused, so set ramp = "tuned": {error}']
    return [*findings, "the limits allow the paper's ramp"]

"""An experiment with its sample, instrument and calibration resolved: all that a run depends on."""

import os
import secrets
import shlex
import subprocess
from collections.abc import Mapping
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field, PrivateAttr

from labctl.errors import InputError
from labctl.settings.base import Settings, describe_unknown_key, find_key
from labctl.settings.calibration import Calibration, load_newest_calibration
from labctl.settings.experiment import Experiment, LinearRamp, Protocol, ScanCounts
from labctl.settings.instruments import Instrument, get_instrument_path, load_instrument
from labctl.settings.sample import BUILT_IN, Sample, find_built_in_sample, load_sample
from labctl.settings.tuned import TunedRamp
from pulseprograms.config import SpectrometerConfig
from pulseprograms.crushers import choose_crushers
from pulseprograms.fast_preset import FastPreset
from pulseprograms.preparations import Preparation
from pulseprograms.ramps import Cue, Schedule
from pulseprograms.sequence import Acquisition, CrusherGradient, Sequence
from pulseprograms.spin_pair import SpinPair

DRIVEN_HARDWARE = ("spinq", "topspin", "visa")
DEFAULT_SCAN_COUNTS = {"1H": 1, "19F": 1, "31P": 4, "13C": 16, "15N": 64}
SPECTRAL_WIDTH_STEP_HZ = 2000.0
USABLE_WIDTH_FRACTION = 0.8  # The receiver's filter attenuates the edges.
DRIFT_MARGIN_HZ = 200.0


class Setup(Settings):
    """What `settings.toml` stores."""

    protocol: Protocol
    sample: Sample  # With the calibration's shifts, J, T1 and T2, if there is one.
    instrument: Instrument
    calibration: Calibration | None = None
    seed: int = Field(ge=0, lt=2**63)  # Of a virtual instrument's noise and receiver phase.
    _calibration_error: str | None = PrivateAttr(None)  # Why there is no calibration, and the command that makes one.
    _has_invalid_calibration: bool = PrivateAttr(False)

    @classmethod
    def resolve(cls, experiment: Experiment | Self | str | Path, seed: int | None = None) -> Self:
        """Load what `experiment`, or the experiment file at that path, refers to. Without `seed`, one is drawn."""
        if isinstance(experiment, str | Path):
            return cls._resolve_experiment(Experiment.load(Path(experiment)), Path(experiment), seed)
        if isinstance(experiment, Experiment):
            return cls._resolve_experiment(experiment, None, seed)
        return experiment if seed is None else experiment.model_copy(update={"seed": seed})

    @classmethod
    def _resolve_experiment(cls, experiment: Experiment, path: Path | None, seed: int | None) -> Self:
        sample, instrument = load_sample(experiment.sample, path), load_instrument(experiment.instrument, path)
        instrument_path, source = get_instrument_path(experiment.instrument, path), path or "experiment"
        if _is_compiled(experiment, sample):
            instrument = instrument.admit_compiled_pulses()
        try:
            instrument = instrument.bind_sample(sample)
        except InputError as error:
            raise InputError(f"{instrument_path or source}: {error}") from None
        newest = load_newest_calibration(instrument_path, sample) if instrument_path else None
        reason = newest.get_invalidation_reason(instrument, sample) if newest else None
        calibration = None if reason else newest
        measured_sample = calibration.measured_sample if calibration else sample
        protocol = experiment.protocol.load_memory(path.parent if path else Path())
        try:
            protocol = _bind_protocol(protocol, measured_sample)
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None
        table = {
            "protocol": protocol,
            "sample": measured_sample,
            "instrument": instrument,
            "calibration": calibration,
            "seed": secrets.randbits(31) if seed is None else seed,
        }
        setup = cls.from_table(table, source)
        if reason or (instrument.kind in DRIVEN_HARDWARE and not calibration):
            cause = f"its calibration no longer holds, since {reason}" if reason else "it has no calibration"
            command = _format_calibrate_command(
                str(instrument_path), experiment.sample, path.parent if path else Path()
            )
            command += " --out DIR" * (instrument.kind == "manual")
            setup._calibration_error = (
                f"{instrument_path}: for the sample {sample.name!r} {cause}. Make one with: {command}"
            )
            setup._has_invalid_calibration = bool(reason)
        return setup

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with the fields in `update`, and without the cached properties, which they may change."""
        copy = super().model_copy(update=update, deep=deep)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy

    def require_calibration(self) -> None:
        """Raise `InputError` for hardware without a calibration, and for any instrument with an invalid one."""
        if self._calibration_error or (self.instrument.kind in DRIVEN_HARDWARE and not self.calibration):
            raise InputError(
                self._calibration_error or "the instrument has no calibration. Make one with labctl calibrate"
            )

    def reject_invalid_calibration(self) -> None:
        """Raise `InputError` if the newest calibration no longer holds. Having none is accepted."""
        if self._has_invalid_calibration:
            self.require_calibration()

    @property
    def stated_sample(self) -> Sample:
        """The sample as its file has it. This is what a virtual spectrometer holds, whatever was measured."""
        return self.calibration.sample if self.calibration else self.sample

    @cached_property
    def config(self) -> SpectrometerConfig:
        stated_config = self.instrument.make_config(self.stated_sample)
        return self.calibration.apply_to(stated_config) if self.calibration else stated_config

    @cached_property
    def offsets_hz(self) -> dict[str, float]:
        """Each spin's offset above its carrier, by label. A channel's only spin lies on the carrier."""
        if self.calibration:
            return {label: self.calibration.spins[label].offset_hz or 0.0 for label in self.sample.labels}
        return self.instrument.compute_offsets_hz(self.sample)

    def get_carrier_sign(self, isotope: str) -> int:
        """Return −1 if raising `carrier_hz` lowers the carrier of `isotope`, and otherwise 1."""
        return self.calibration.channels[isotope].carrier_sense if self.calibration else 1

    @property
    def is_compiled(self) -> bool:
        """Whether the cases are compiled into layers. Only two unlike spins with a weight `w` are ramped instead."""
        return _is_compiled(self.protocol, self.sample)

    @property
    def spin_pair(self) -> SpinPair:
        """The two unlike spins that a ramp needs. For any other sample it raises `InputError`."""
        return self.sample.get_spin_pair()

    @property
    def fast_preset(self) -> FastPreset:
        """The sequences of `preset = "fast"` for two unlike spins."""
        self.sample.require_relaxation_times('preset = "fast"')
        spins = self.sample.spin_system.spins
        return FastPreset(self.spin_pair, tuple(spin.t1_s for spin in spins), tuple(spin.t2_s for spin in spins))

    @property
    def preparation(self) -> Preparation:
        return self.protocol.preparation or ("spatial" if self.config.has_gradients else "temporal")

    @property
    def readout_crusher(self) -> CrusherGradient | None:
        """The gradient before the read-out pulse of two unlike spins, or None without a gradient coil."""
        return choose_crushers(self.spin_pair.relative_gammas)[-1] if self.config.has_gradients else None

    @property
    def recycle_s(self) -> float:
        if self.protocol.recycle_s:
            return self.protocol.recycle_s
        if self.protocol.preset and not self.is_compiled:
            return max(self.fast_preset.recycle_s, self.instrument.limits.min_recycle_s)
        if labels := [label for label, spin in self.sample.items() if not spin.t1_s]:
            raise InputError(
                f"sample {self.sample.name!r}: the recycle delay needs t1_s of {', '.join(labels)}. Give it in a "
                "sample file, measure it with labctl calibrate, or set recycle_s in the experiment"
            )
        return max(*(5 * spin.t1_s for spin in self.sample.spin_system.spins), self.instrument.limits.min_recycle_s)

    def get_scan_count(self, label: str) -> int:
        """Return the scans of a case on the spin `label`. With `scans = "auto"` that is the first batch, of one."""
        scans = self.protocol.scans
        return 1 if scans == "auto" else _resolve_scan_counts(scans, self.sample)[label]

    def get_spectral_width_hz(self, isotope: str) -> float:
        """Return the channel's own width, or the least multiple of 2 kHz that holds every line of `isotope`."""
        sample = self.sample
        extent_hz = max(
            abs(self.offsets_hz[label]) + sum(abs(sample.get_coupling_hz(label, other)) for other in sample.labels) / 2
            for label in sample.get_labels(isotope)
        )
        min_width_hz = 2 * (extent_hz + DRIFT_MARGIN_HZ) / USABLE_WIDTH_FRACTION
        width_hz = self.instrument[isotope].spectral_width_hz
        if width_hz and width_hz < min_width_hz:
            raise InputError(
                f"the instrument's {isotope}.spectral_width_hz is {width_hz:g}, but the lines of the sample "
                f"{self.sample.name!r} need at least {ceil(min_width_hz)} Hz"
            )
        return width_hz or SPECTRAL_WIDTH_STEP_HZ * ceil(min_width_hz / SPECTRAL_WIDTH_STEP_HZ)

    def get_point_count(self, isotope: str) -> int:
        """Return the channel's own count, or the complex points of one second, or two if any T2 is 0.2 s or more."""
        points_per_step = 2048 if all(spin.t2_s < 0.2 for spin in self.sample.spin_system.spins) else 4096
        step_count = ceil(self.get_spectral_width_hz(isotope) / SPECTRAL_WIDTH_STEP_HZ)
        return self.instrument[isotope].points or points_per_step * step_count

    def make_acquisition(self, name: str, sequence: Sequence, scan_count: int) -> Acquisition:
        """Return the acquisition `name` of `sequence`, with `scan_count` rounded up to whole phase cycles."""
        isotope, cycle_length = sequence.observe, sequence.cycle_length
        return Acquisition(
            name,
            sequence,
            ceil(scan_count / cycle_length) * cycle_length,
            self.recycle_s,
            self.get_point_count(isotope),
            self.get_spectral_width_hz(isotope),
            self.instrument[isotope].dummy_scans or 0,
        )

    @property
    def has_paper_ramp(self) -> bool:
        """Whether the ramp is the paper's, scaled to this sample, rather than a tuned one or the user's own."""
        return not self.is_compiled and self.protocol.ramp == LinearRamp().scale_to_coupling(self.spin_pair.j_hz)

    def make_schedule(self, w: int, cue: Cue) -> Schedule:
        """Return the ramp's schedule for the weight `w` and `cue`. A tuned ramp must have been computed."""
        ramp, j_hz, limits = self.protocol.ramp, self.spin_pair.j_hz, self.instrument.limits
        if isinstance(ramp, TunedRamp):
            return ramp.schedule(w, cue)
        ramp = ramp or LinearRamp()
        schedule = ramp.make_schedule(w, cue, j_hz)
        peak_hz, duration_ms = abs(schedule[0].fields_hz[0]), 1e3 * sum(step.duration_s for step in schedule)
        exceeds_limits = peak_hz > limits.long_pulse_hz or duration_ms > limits.long_pulse_ms
        if exceeds_limits and ramp.offset_scale != 1 and self.has_paper_ramp:
            raise InputError(
                f"sample {self.sample.name!r}: for J = {j_hz:.4g} Hz the paper's ramp starts at {peak_hz:.0f} Hz and "
                f"lasts {duration_ms:.3g} ms, but the probe allows long_pulse_hz = {limits.long_pulse_hz:g} and "
                f'long_pulse_ms = {limits.long_pulse_ms:g}. Set ramp = "tuned"'
            )
        return schedule

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


def _is_compiled(protocol: Protocol, sample: Sample) -> bool:
    return any((protocol.memory, protocol.gamma, protocol.angles, protocol.layers)) or not sample.is_unlike_pair


def _bind_protocol(protocol: Protocol, sample: Sample) -> Protocol:
    """Return `protocol` with the defaults that depend on `sample` spelled out, or raise `ValueError`."""
    update: dict[str, object] = {}
    if protocol.scans is None and (protocol.preset or _is_compiled(protocol, sample)):
        update["scans"] = "auto"
    elif protocol.scans != "auto":
        update["scans"] = _resolve_scan_counts(protocol.scans, sample)
    if _is_compiled(protocol, sample):
        if protocol.ramp not in (None, LinearRamp()):
            raise ValueError(
                "ramp needs two spins of different isotopes and a weight w in each case. This experiment is compiled "
                "into layers; remove ramp, and set angles or layers instead"
            )
    elif isinstance(protocol.ramp, TunedRamp):
        update["ramp"] = protocol.ramp.order_channels(sample.isotopes)
    elif protocol.ramp is None and protocol.preset and not any(all(case.cue) for case in protocol.cases):
        update["ramp"] = TunedRamp()
    else:
        update["ramp"] = (protocol.ramp or LinearRamp()).scale_to_coupling(sample.get_spin_pair().j_hz)
    return protocol.model_copy(update=update)


def _resolve_scan_counts(scans: ScanCounts | None, sample: Sample) -> ScanCounts:
    """Return the count of each spin. A key of `scans` is a label, or an isotope for all its spins."""
    if scans is None:
        return ScanCounts.model_validate({label: DEFAULT_SCAN_COUNTS[spin.isotope] for label, spin in sample.items()})
    known_keys = [*sample.labels, *sample.isotopes]
    if unknown := [key for key in scans.entries if not find_key(key, known_keys)]:
        raise ValueError(f"scans: {describe_unknown_key(unknown[0], known_keys, {})}")
    counts = {label: scans.get(label if label in scans else spin.isotope) for label, spin in sample.items()}
    resolved = ScanCounts.model_validate(counts).broadcast_entries(sample.labels, "scans")
    if not resolved[first := sample.labels[0]]:
        raise ValueError(f"scans.{first} is 0; the first spin needs at least one scan")
    return resolved


def _format_calibrate_command(instrument: str, sample: str | Sample, directory: Path) -> str:
    """Return the command, quoted for this system's shell."""
    if isinstance(sample, Sample):
        sample = sample.name if sample in BUILT_IN.values() else "SAMPLE.toml"
    elif not find_built_in_sample(sample):
        sample = str(directory / sample)
    arguments = ["labctl", "calibrate", instrument, "--sample", sample]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)

"""The acquisitions of an experiment: their sequences, names and scans."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from labctl.protocols.compilation import compile_setup
from labctl.protocols.progress import Listener, Progress, ignore_progress
from labctl.protocols.recognition.compiled_scheme import CompiledScheme
from labctl.protocols.recognition.fast_scheme import FastScheme
from labctl.protocols.recognition.prediction import check_ramp
from labctl.protocols.recognition.ramp_scheme import RampScheme
from labctl.protocols.recognition.scheme import PulseScheme, SequenceRuns
from labctl.protocols.tuning import with_tuned_ramp
from labctl.settings.measurements import CONTROL_KEYS
from labctl.settings.setup import DEFAULT_SCAN_COUNTS, Setup
from pulseprograms.sequence import Acquisition, Sequence, get_run_suffixes

# The data sets' names, by key in the measurements file.
CONTROL_NAMES = {
    "reference": "ref",
    "pulse_check": "pulse",
    "phase_check": "phase",
    "ground": "ground",
    "signs": "signs",
}
CONTROL_TITLES = {
    "reference": "thermal reference",
    "pulse_check": "pulse check",
    "phase_check": "phase check",
    "ground": "pseudo-pure reference",
    "signs": "sign check",
}


@dataclass(frozen=True)
class Readout:
    """One state, observed on one spin. It has several sequences if they are a temporal average."""

    name: str
    tag: str  # The spin's part of the data sets' names.
    sequences: SequenceRuns
    scan_count: int  # Of all sequences together, before rounding up to whole phase cycles.


type Readouts = dict[str, Readout]  # By spin label.


def make_ramp_scheme(setup: Setup) -> RampScheme:
    """Return the scheme of `setup`, which has two unlike spins and a computed ramp."""
    return FastScheme(setup) if setup.protocol.preset == "fast" else RampScheme(setup)


class Plan:
    def __init__(self, setup: Setup, listener: Listener = ignore_progress) -> None:
        """Tune or compile what `setup` needs, or raise `InputError` if its sample can't recall its cases."""
        self.scheme: PulseScheme
        if setup.is_compiled:
            experiment = compile_setup(setup, lambda done, total, doing: listener(Progress(done, total, doing)))
            self.setup, self.scheme = setup, CompiledScheme(experiment)
        else:
            self.setup = with_tuned_ramp(setup)
            check_ramp(self.setup)
            self.scheme = make_ramp_scheme(self.setup)

    @cached_property
    def controls(self) -> dict[str, Readouts]:
        """The controls by their keys in the measurements file, in the order in which they are acquired."""
        controls: dict[str, Readouts] = {key: {} for key in CONTROL_KEYS}
        for label in self.setup.sample.labels:
            for key, runs in self.scheme.make_controls(label).items():
                scan_count = self._get_control_scan_count(key, label)
                controls[key][label] = self._make_readout(CONTROL_NAMES[key], label, runs, scan_count)
        return {key: readouts for key, readouts in controls.items() if readouts}

    def make_case_readouts(self, index: int) -> Readouts:
        """Return the read-outs of the case at `index`, for each spin that has scans."""
        case = self.setup.protocol.cases[index]
        return {
            label: self._make_readout(f"case{index + 1:02d}", label, self.scheme.make_readout(case, label), scan_count)
            for label in self.setup.sample.labels
            if (scan_count := self.setup.get_scan_count(label))
        }

    def make_tomography_readouts(self, index: int) -> dict[str, Readouts]:
        """Return the read-outs of the case at `index` by basis, if it asks for tomography."""
        case = self.setup.protocol.cases[index]
        return {
            basis: {
                label: self._make_readout(
                    f"case{index + 1:02d}_{basis}", label, runs, self._get_control_scan_count("tomography", label)
                )
                for label, runs in runs_by_label.items()
            }
            for basis, runs_by_label in (self.scheme.make_tomography_readouts(case) if case.tomography else {}).items()
        }

    @property
    def first_labels(self) -> list[str]:
        """The spins that every case observes with `scans = "auto"`. The others wait until a verdict needs them."""
        gammas = self.setup.sample.spin_system.polarizations
        # The preset and a compiled memory promise populations, which take all spins.
        observes_all = self.setup.is_compiled or self.setup.protocol.preset == "fast"
        return [label for label, gamma in gammas.items() if observes_all or gamma == max(gammas.values())]

    def make_acquisitions(self, readout: Readout, scan_count: int | None = None, batch: int = 1) -> list[Acquisition]:
        """Return an acquisition for each sequence of `readout`, with at least `scan_count` scans between them."""
        run_count = len(readout.sequences)
        return [
            self.setup.make_acquisition(
                f"{readout.name}{suffix}_{readout.tag}" + (f"_{batch}" if batch > 1 else ""),
                sequence,
                ceil((scan_count or readout.scan_count) / run_count),
            )
            for suffix, sequence in zip(get_run_suffixes(run_count), readout.sequences, strict=True)
        ]

    def list_first_acquisitions(self) -> list[Acquisition]:
        """Return what is acquired unless noise calls for more."""
        return [
            acquisition
            for readouts in self._iterate_readouts()
            for readout in readouts.values()
            for acquisition in self.make_acquisitions(readout)
        ]

    @property
    def example_sequence(self) -> Sequence:
        """The first case's last run on the first spin."""
        return self.make_case_readouts(0)[self.setup.sample.labels[0]].sequences[-1]

    def _iterate_readouts(self) -> Iterator[Readouts]:
        yield from self.controls.values()
        for index in range(len(self.setup.protocol.cases)):
            yield self.make_case_readouts(index)
            yield from self.make_tomography_readouts(index).values()

    def _make_readout(self, name: str, label: str, sequences: SequenceRuns, scan_count: int) -> Readout:
        return Readout(name, self.setup.sample.get_file_tag(label), sequences, scan_count)

    def _get_control_scan_count(self, key: str, label: str) -> int:
        case_count = self.setup.get_scan_count(label)
        if isinstance(self.scheme, FastScheme):
            return max(1, case_count)
        default_count = DEFAULT_SCAN_COUNTS[self.setup.sample[label].isotope]
        if key in ("pulse_check", "phase_check"):  # These sum all lines, and respond to errors in first order.
            return ceil(max(default_count, case_count) / 4)
        # The preparation gives the insensitive spins several times their thermal signal.
        return max(2, case_count, ceil(default_count / 4) if key == "ground" else default_count)

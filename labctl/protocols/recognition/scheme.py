"""What a plan asks of a way to play the experiment."""

from typing import Protocol

from labctl.settings.experiment import Case
from pulseprograms.sequence import Sequence

type SequenceRuns = tuple[Sequence, ...]  # Several are a temporal average.


class PulseScheme(Protocol):
    def make_controls(self, label: str) -> dict[str, SequenceRuns]:
        """Return the controls of the spin `label`, by their keys in the measurements file."""

    def make_readout(self, case: Case, label: str) -> SequenceRuns:
        """Return `case`, from the preparation to the read-out of the spin `label`."""

    def make_tomography_readouts(self, case: Case) -> dict[str, dict[str, SequenceRuns]]:
        """Return the read-outs of `case` by basis and spin label."""

    def describe_case(self, case: Case) -> dict[str, object]:
        """Return the keys of `case` in the measurements file, apart from its name, cue and paths."""

    def describe_controls(self) -> dict[str, dict[str, object]]:
        """Return any keys, apart from paths, of the measurements file's tables."""

"""The paper's experiment in the least spectrometer time: `preset = "fast"`."""

from labctl.protocols.recognition.ramp_scheme import RampScheme
from labctl.protocols.recognition.scheme import SequenceRuns
from pulseprograms.sequence import Stage


class FastScheme(RampScheme):
    """All polarisation comes from the sensitive spin, so the recycle delay need not wait for the other."""

    def make_controls(self, label: str) -> dict[str, SequenceRuns]:
        return {
            key: runs if key == "ground" else tuple(map(self.setup.fast_preset.enhance_control, runs))
            for key, runs in super().make_controls(label).items()
        }

    def make_preparation(self) -> tuple[tuple[Stage, ...], ...]:
        return tuple((self.setup.fast_preset.make_saturation(), *run) for run in super().make_preparation())

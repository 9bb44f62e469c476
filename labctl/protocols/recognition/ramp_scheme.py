"""The sequences of the paper's experiment on two unlike spins."""

from dataclasses import dataclass

from labctl.protocols.recognition.scheme import SequenceRuns
from labctl.settings.experiment import Case
from labctl.settings.setup import Setup
from pulseprograms import preparations, ramps, readouts, tomography
from pulseprograms.sequence import CrusherGradient, Stage

PHASE_CHECK_FIELD_RATIO = 3  # Over J: the field at which the paper's ramp starts.


@dataclass(frozen=True)
class RampScheme:
    setup: Setup  # With its tuned ramp computed, if it has one.

    def make_controls(self, label: str) -> dict[str, SequenceRuns]:
        isotope, j_hz, crusher = self._get_isotope(label), self.setup.spin_pair.j_hz, self.setup.readout_crusher
        field_hz = min(PHASE_CHECK_FIELD_RATIO * abs(j_hz), 0.9 * self.setup.instrument.limits.long_pulse_hz)
        return {
            "reference": (readouts.make_thermal_reference(isotope),),
            "pulse_check": (readouts.make_pulse_check(isotope),),
            "phase_check": (readouts.make_phase_check(isotope, field_hz),),
            "ground": self._make_runs((), label, crusher),
            "signs": (readouts.make_sign_check(isotope, j_hz, crusher),),
        }

    def make_readout(self, case: Case, label: str) -> SequenceRuns:
        return self._make_runs(self.make_anneal(case), label, self.setup.readout_crusher)

    def make_preparation(self) -> tuple[tuple[Stage, ...], ...]:
        """Return the stages of each run of the pseudo-pure preparation."""
        return preparations.make_preparation(self.setup.preparation, self.setup.spin_pair)

    def make_anneal(self, case: Case) -> tuple[Stage, ...]:
        """Return the stages between the pseudo-pure state and the read-out."""
        isotopes = self.setup.spin_pair.isotopes
        ramp = ramps.make_ramp(self.setup.make_schedule(case.ramp_weight, case.cue), case.cue, isotopes)
        return preparations.make_uniform_superposition(isotopes), ramp

    def make_tomography_readouts(self, case: Case) -> dict[str, dict[str, SequenceRuns]]:
        """Return the runs by basis and spin label. No crusher follows their ramp."""
        stages, isotopes = self.make_anneal(case), self.setup.spin_pair.isotopes
        return {
            basis: {
                label: self._make_runs(stages + tomography.make_basis_rotation(basis, isotopes), label, None)
                for label in tomography.select_observed_spins(basis, self.setup.sample.labels)
            }
            for basis in tomography.BASES
        }

    def describe_case(self, case: Case) -> dict[str, object]:
        if not case.tomography:
            return {"w": case.w}
        shape = ramps.make_ramp_shape(
            self.setup.make_schedule(case.ramp_weight, case.cue), case.cue, self.setup.spin_pair.isotopes
        )
        return {"w": case.w, "frame_deg": tomography.compute_frame_deg(shape)}

    def describe_controls(self) -> dict[str, dict[str, object]]:
        return {}

    def _make_runs(self, stages: tuple[Stage, ...], label: str, crusher: CrusherGradient | None) -> SequenceRuns:
        runs = self.make_preparation()
        return tuple(readouts.append_readout(run + stages, self._get_isotope(label), crusher) for run in runs)

    def _get_isotope(self, label: str) -> str:
        return self.setup.sample[label].isotope

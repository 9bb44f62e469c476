"""The sequences of a compiled memory, in which every pulse is selective."""

from dataclasses import dataclass

from labctl.protocols.compilation import CompiledExperiment
from labctl.protocols.recognition.scheme import SequenceRuns
from labctl.settings.experiment import Case


@dataclass(frozen=True)
class CompiledScheme:
    """No hard pulse is played, so neither its flip angle nor its phase needs a check."""

    experiment: CompiledExperiment

    def make_controls(self, label: str) -> dict[str, SequenceRuns]:
        return {
            "reference": (self.experiment.make_thermal_reference(label),),
            "ground": (self.experiment.make_pseudo_pure_reference(label),),
            "signs": (self.experiment.make_sign_check(label),),
        }

    def make_readout(self, case: Case, label: str) -> SequenceRuns:
        return (self.experiment.make_case(case, label),)

    def make_tomography_readouts(self, case: Case) -> dict[str, dict[str, SequenceRuns]]:
        return {}

    def describe_case(self, case: Case) -> dict[str, object]:
        return {"w": case.w, "predicted": self.experiment.predict_populations(case).round(4).tolist()}

    def describe_controls(self) -> dict[str, dict[str, object]]:
        return {"signs": {"inverts_all_lines": True}}

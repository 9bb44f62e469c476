"""A case's read-outs in several bases, analysed into its density matrix."""

from collections.abc import Mapping

from analysis.classify import AveragedMultiplet, Classification, Controls
from analysis.classify.quality import validate_controls, validate_sign_checks
from analysis.tomography import ReconstructionError, reconstruct_state
from labctl.runs.tomography_result import TomographyResult
from labctl.settings.measurements import CaseDataSets
from labctl.simulation.targets import make_target_state


def evaluate_tomography(
    case: CaseDataSets,
    multiplets: Mapping[str, Mapping[str, AveragedMultiplet]],
    controls: Controls,
    classification: Classification,
) -> TomographyResult:
    """Return the state that `multiplets` show. They go by basis, and then by spin label."""
    scan_count = sum(multiplet.scan_count for by_spin in multiplets.values() for multiplet in by_spin.values())
    if reason := validate_controls(controls) or (case.cued and validate_sign_checks(controls)):
        return TomographyResult(scan_count, reason=reason)
    frame_deg = tuple(case.frame_deg.get(label) or 0 for label in controls.models)
    try:
        tomogram = reconstruct_state(multiplets, controls, frame_deg)
    except ReconstructionError as error:
        return TomographyResult(scan_count, reason=str(error))
    expected = make_target_state(case.w, case.cue) if case.w and case.cue else None
    if len(classification.patterns) != 2:
        return TomographyResult(scan_count, tomogram, expected=expected)
    first, second = classification.patterns
    is_superposition = tomogram.is_superposition(first, second, controls.sigmas)
    coherence = tomogram.estimate_coherence(first, second)
    return TomographyResult(scan_count, tomogram, None, coherence, is_superposition, expected)

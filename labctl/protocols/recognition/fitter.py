"""From a run's signals to the classifier's input: fitted multiplets, and the controls."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from analysis.averaging import sum_repeats
from analysis.classify import AveragedMultiplet, Controls, SpinModel
from analysis.fitting import ExpectedMultiplet, MultipletFit, fit_reference, fit_with_reference, validate_reference
from analysis.signal import Signal
from labctl.runs.data import RunData, get_theoretical_left_partner
from labctl.settings.measurements import DataSets, Runs


@dataclass
class MultipletFitter:
    """Fits each data set once, however often a run in progress is evaluated."""

    _references: dict[tuple[Runs, tuple[str, ...]], dict[str, MultipletFit]] = field(default_factory=dict)
    _multiplets: dict[tuple[Runs, Runs], dict[str, AveragedMultiplet]] = field(default_factory=dict)

    def fit_controls(self, data: RunData) -> Controls:
        """Return the controls of `data`, with the plain arrays that describe its sample."""
        measurements, signs = data.measurements, data.measurements.signs
        plays_offsets = bool(signs is not None or measurements.settings or measurements.reference.program)
        return Controls(
            models={label: _make_spin_model(data, label) for label in data.sample.labels},
            reference={label: self._fit_references(data, label)[label] for label in measurements.reference.entries},
            pseudo_pure=self.fit_multiplets(data, measurements.ground),
            sign_check=self.fit_multiplets(data, signs) if signs is not None else {},
            pulse_check=self.fit_multiplets(data, measurements.pulse_check),
            phase_check=self.fit_multiplets(data, measurements.phase_check),
            requires_sign_check=plays_offsets and not (signs is not None and signs.confirmed),
            inverts_all_lines=signs is not None and signs.inverts_all_lines,
            sigmas=measurements.sigmas,
        )

    def fit_multiplets(self, data: RunData, table: DataSets) -> dict[str, AveragedMultiplet]:
        """Return the multiplet of each spin that `table` names, fitted against its thermal reference."""
        multiplets = {}
        for label, runs in table.items():
            key = runs, data.measurements.reference[label]
            if label not in self._multiplets.setdefault(key, {}):
                signals = data.sum_runs(runs)
                scan_count = sum(signal.scan_count or 1 for signal in signals)
                references = self._fit_references(data, label)
                like_spins = [
                    self._fit_references(data, other)[other]
                    for other in data.sample.get_labels(data.sample[label].isotope)
                    if other in data.measurements.reference and other not in references
                ]
                fits = fit_with_reference(signals, references, [fit for fit in like_spins if not fit.problem])
                self._multiplets[key] |= {name: AveragedMultiplet(one, scan_count) for name, one in fits.items()}
            multiplets[label] = self._multiplets[key][label]
        return multiplets

    def _fit_references(self, data: RunData, label: str) -> dict[str, MultipletFit]:
        """Fit all spins whose reference is the same data set as that of `label`, since their lines may overlap."""
        runs = data.measurements.reference[label]
        labels = tuple(other for other, other_runs in data.measurements.reference.items() if other_runs == runs)
        if (runs, labels) not in self._references:
            self._references[runs, labels] = _search_references(data, sum_repeats(data.sum_runs(runs)), labels)
        return self._references[runs, labels]


def _search_references(data: RunData, signal: Signal, labels: tuple[str, ...]) -> dict[str, MultipletFit]:
    """Search where the measurements file says; else where the sample usually lies and, failing that, everywhere."""
    measurements, system = data.measurements, data.sample.spin_system

    def fit_near(centers_ppm: Mapping[str, float | None]) -> dict[str, MultipletFit]:
        couplings_hz = {label: system.compute_transitions(label).couplings_hz for label in labels}
        return fit_reference(
            signal, {label: ExpectedMultiplet(couplings_hz[label], centers_ppm[label]) for label in labels}
        )

    stated_ppm = {label: measurements.ppm.get(label) for label in labels}
    hints_ppm = {
        label: signal.compute_ppm(measurements.offset_hz.get(label) or 0)
        if measurements.on_resonance
        else data.sample[label].ppm
        for label in labels
    }
    fits = fit_near({label: hints_ppm[label] if ppm is None else ppm for label, ppm in stated_ppm.items()})
    if len(labels) == 1 and stated_ppm[labels[0]] is None and validate_reference(fits[labels[0]]):
        return fit_near(stated_ppm)
    return fits


def _make_spin_model(data: RunData, label: str) -> SpinModel:
    measurements, system = data.measurements, data.sample.spin_system
    matrix = system.compute_transitions(label).population_matrix
    polarizations = system.polarizations
    left_partner = measurements.left_partner.get(label)
    return SpinModel(
        matrix,
        # Averaging can at best keep the most populated state, and equalise all the others.
        max_scale=sum(polarizations.values()) / polarizations[label] * len(matrix) / (2 * len(matrix) - 1),
        expected_offset_hz=(measurements.offset_hz.get(label) or 0.0) if measurements.on_resonance else None,
        is_mirrored=None if left_partner is None else left_partner != get_theoretical_left_partner(data.sample, label),
    )

"""The result of the ground-state model and of an anneal."""

from __future__ import annotations  # `Figure` is imported for type checkers only.

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from labctl.errors import InputError
from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing.schedule import AnnealSchedule, LinearSchedule
from labctl.memory.distribution import StateDistribution
from labctl.memory.limits import Limits
from labctl.memory.options import Driver, PictureName
from labctl.memory.output import LN10, format_power_of_ten, format_rows, make_log10_fields
from labctl.memory.problem import RecallProblem
from labctl.memory.recalled_pattern import RecalledPattern
from labctl.memory.results import RecallResult
from labctl.memory.spectrum import EnergySpectrum
from labctl.spin_system import list_basis_states

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LISTED_NEURON_COUNT = 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantumResult(RecallResult):
    """The exact ground state or, with a schedule, the end of an anneal."""

    pictures = ("answer", "landscape", "path", "spectrum", "time")

    problem: RecallProblem
    driver: Driver
    outcome: StateDistribution
    ground_energy: float
    limits: Limits  # For the pictures that need further computation.
    schedule: AnnealSchedule | None = None
    requested_field: float | None = None
    dephasing: float = 0.0
    log10_time_needed: float | None = None
    spectrum: EnergySpectrum | None = None
    shots: Sequence[RecalledPattern] = ()

    def list_all_states(self) -> list[tuple[float, bool]] | None:
        if self.problem.neuron_count > MAX_LISTED_NEURON_COUNT:
            return None
        states = list_basis_states(self.problem.neuron_count).astype(np.int8)
        is_stored = [self.problem.find_pattern_index(state) is not None for state in states]
        return list(zip(self.outcome.get_probabilities(states).tolist(), is_stored, strict=True))

    def plot(self, picture: PictureName = "answer") -> Figure:
        """Return the figure `picture`, which must be one of `pictures`."""
        from labctl.memory.figures import anneal, landscape

        schedule, best_state = self.schedule, self.results[0].pattern
        if picture == "landscape":
            return landscape.draw_landscape(self.problem, best_state)
        if picture == "spectrum":
            spectrum = self.spectrum or self._compute_spectrum()
            return anneal.draw_spectrum(spectrum, self._get_time_axis(spectrum))
        if picture not in ("path", "time"):
            return super().plot(picture)
        if schedule is None:
            raise InputError(f"the {picture} picture shows an anneal; use --model adiabatic")
        if picture == "path":
            return landscape.draw_path(self._make_annealer(self.dephasing), schedule, self.outcome, best_state)
        annealers = [self._make_annealer(rate) for rate in sorted({0.0, self.dephasing}, reverse=True)]
        return anneal.draw_time_scan(annealers, schedule.time, self.requested_field)

    def get_json_fields(self, include_arrays: bool) -> dict[str, Any]:
        problem, fields = self.problem, super().get_json_fields(include_arrays)
        fields |= {"gamma": problem.gamma, "gamma_bound": problem.gamma_bound, "ground_energy": self.ground_energy}
        if schedule := self.schedule:
            fields |= {"driver": self.driver, "time": schedule.time, "field": schedule.field}
            fields |= {"steps": schedule.step_count, "schedule": schedule.kind, "dephasing": self.dephasing}
            fields |= make_log10_fields("ground_probability", self._log10_ground_probability)
        if self.log10_time_needed is not None:
            fields |= make_log10_fields("time_needed", self.log10_time_needed)
        if spectrum := self.spectrum:
            fractions = self._get_time_axis(spectrum).compute_fractions(spectrum.fields)
            fields |= make_log10_fields("gap", spectrum.log_gap / LN10) | {
                "gap_fraction": self._get_gap_fraction(spectrum)
            }
            fields["spectrum"] = {
                "fractions": fractions.tolist(),
                "fields": spectrum.fields.tolist(),
                "energies": spectrum.energies.tolist(),
            }
        if self.shots:
            fields["shots"] = [match.to_json(include_arrays) for match in self.shots]
        return fields

    def list_remarks(self) -> list[str]:
        setting = f"the {self.rule} memory with Γ = {self.problem.gamma:.3g}"
        lines = self._describe_anneal(setting, self.schedule) if self.schedule else [f"The ground state of {setting}."]
        if spectrum := self.spectrum:
            gap = format_power_of_ten(spectrum.log_gap / LN10)
            lines.append(f"The minimum gap is {gap}, at t/time = {self._get_gap_fraction(spectrum):.3f}.")
        return lines

    def format_table(self) -> str:
        rows = [match.format_cells() for match in self.shots[: max(len(self.results), 10)]]
        total = sum(match.count or 0 for match in self.shots)
        return super().format_table() + (f"\n\nMeasured {total} times:\n{format_rows(rows)}" if rows else "")

    @property
    def _log10_ground_probability(self) -> float:
        return min(0.0, self.outcome.log_ground_probability / LN10)

    def _make_annealer(self, dephasing: float = 0.0) -> Annealer:
        kind = self.schedule.kind if self.schedule else "linear"
        return Annealer(self.problem, self.driver, self.limits.restart_timer(), kind, dephasing)

    def _compute_spectrum(self) -> EnergySpectrum:
        annealer = self._make_annealer()
        return annealer.get_spectrum(self.schedule.field if self.schedule else annealer.get_default_field(1))

    def _get_time_axis(self, spectrum: EnergySpectrum) -> AnnealSchedule:
        return self.schedule or LinearSchedule(1, float(spectrum.fields[0]), 1)

    def _get_gap_fraction(self, spectrum: EnergySpectrum) -> float:
        return float(self._get_time_axis(spectrum).compute_fractions(spectrum.gap_field))

    def _describe_anneal(self, setting: str, schedule: AnnealSchedule) -> list[str]:
        probability, log10_time = self.outcome.ground_probability, self.log10_time_needed
        dephasing = f", dephasing rate {self.dephasing:g}" if self.dephasing else ""
        lines = [
            f"Annealed {setting}: {self.driver} driver, {schedule.kind} schedule, time {schedule.time:g}, "
            f"field {schedule.field:g}, {schedule.step_count} steps{dephasing}.",
            f"It ends in the ground state with probability {format_power_of_ten(self._log10_ground_probability)}.",
        ]
        if self.dephasing and probability < 0.99:
            lines.append("A shorter anneal is less adiabatic and a longer one dephases more; see --picture time.")
        elif probability < 0.9:
            status = "Nothing is recalled yet." if probability < 0.01 else "The recall is incomplete."
            advice = "Give it more --time and --field"
            if log10_time is not None:
                advice = f"Reaching 99% would take a time of about {format_power_of_ten(log10_time, 0)}"
            lines.append(f"{status} {advice}; --model ground gives the adiabatic limit.")
        elif probability < 0.99:
            lines.append("More --time would raise that.")
        return lines

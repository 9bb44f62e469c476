"""The first paper's recall: evolve the empty memory under Λ(t)·H_i + H_p, with ħ = 1."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory import collective_spin
from labctl.memory.annealing import density_backend, numpy_backend
from labctl.memory.annealing.schedule import RADIANS_PER_STEP, AnnealSchedule, LinearSchedule, Stages
from labctl.memory.distribution import StateDistribution
from labctl.memory.ground import SIZE_ADVICE
from labctl.memory.hamiltonian import AnnealHamiltonian
from labctl.memory.ising import Floats
from labctl.memory.limits import Limits
from labctl.memory.options import Driver, ProgressCallback, ScheduleKind
from labctl.memory.output import round_to_two_digits
from labctl.memory.problem import RecallProblem
from labctl.memory.spaces import SymmetricSpace
from labctl.memory.spectrum import EnergySpectrum, compute_spectrum

MIN_COMPILED_SIZE = 4096  # Amplitudes. Below this, numpy finishes before numba would have loaded.
MIN_STEP_COUNT = 8
TIME_ADVICE = "lower the time or the field"


class Annealer:
    """Anneal `problem` with a `driver` and a `schedule_kind`, within `limits`.

    `dephasing` is each neuron's rate 1/T2, in the energy unit of H_p over ħ.
    """

    def __init__(
        self,
        problem: RecallProblem,
        driver: Driver = "transverse",
        limits: Limits | None = None,
        schedule_kind: ScheduleKind = "linear",
        dephasing: float = 0.0,
    ) -> None:
        self.problem, self.limits = problem, limits or Limits()
        self.schedule_kind, self.dephasing = schedule_kind, dephasing
        if dephasing:
            density_backend.check_size(problem.neuron_count, self.limits)
        self.hamiltonian = AnnealHamiltonian(problem, driver)
        self.space = self.hamiltonian.space
        self._is_compiled = (
            driver == "transverse" and self.space.size >= MIN_COMPILED_SIZE and len(problem.groups.sizes) > 1
        )
        required_bytes = self.space.size * (48 if self._is_compiled else 200)
        if driver == "transverse":
            required_bytes += 80 * int(problem.groups.sizes.max()) ** 2  # The largest spin's matrices.
        any_size_advice = "use --driver projector or --model ground, which work at any size"
        advice = SIZE_ADVICE if problem.is_coupled else any_size_advice
        self.limits.check_memory(required_bytes, f"annealing {problem.neuron_count} neurons", advice)
        self._spectra: dict[float, EnergySpectrum] = {}

    def get_spectrum(self, field: float, progress: ProgressCallback | None = None) -> EnergySpectrum:
        """Return the lowest levels from Λ = `field` to zero, computed once. `progress` gets (done, total)."""
        if field not in self._spectra:
            is_refined = self.schedule_kind == "optimal"
            self._spectra[field] = compute_spectrum(self.hamiltonian, field, self.limits, is_refined, progress)
        return self._spectra[field]

    def get_default_field(self, time: float) -> float:
        """Return the initial Λ for an anneal of length `time`.

        A stronger field starts nearer to the ground state, but a linear schedule then passes the minimum gap faster.
        The optimal schedule spends almost no time at strong fields, so it takes the maximum.
        """
        min_field, max_field = self.hamiltonian.field_range
        linear_field = min(max_field, min_field * max(1, time / (4 * min_field)) ** 0.5)
        return round_to_two_digits(linear_field if self.schedule_kind == "linear" else max_field)

    def make_schedule(self, time: float, field: float | None = None, step_count: int | None = None) -> AnnealSchedule:
        """Return a schedule of length `time`, in units of ħ over the energy unit of H_p.

        The initial `field` defaults to one that suits the time, and `step_count` to the minimum for a total variation
        of about 1e-3 from the exact evolution.
        """
        hamiltonian, field = self.hamiltonian, field or self.get_default_field(time)
        problem_frequency = hamiltonian.problem_frequency + self.dephasing * self.problem.neuron_count
        self.limits.check_time(1e-7 * time * (field + problem_frequency), "this anneal", TIME_ADVICE)
        crossover_field = problem_frequency / hamiltonian.driver_frequency
        # Close levels of a coupled memory beat against each other, and the error in their phases grows with the time.
        refinement = max(1, time / 60) ** 0.25 if self.problem.is_coupled and not hamiltonian.levels else 1
        schedule: AnnealSchedule = LinearSchedule(time, field, crossover_field)
        if self.schedule_kind == "optimal":
            from labctl.memory.annealing.optimal_schedule import OptimalSchedule

            spectrum = self.get_spectrum(field)
            schedule = OptimalSchedule(time, field, crossover_field, fields=spectrum.fields, gaps=spectrum.gaps)
            refinement = max(refinement, schedule.refinement)
        radians = refinement * hamiltonian.driver_frequency * schedule.total_phase
        min_step_count = max(MIN_STEP_COUNT, math.ceil(radians / RADIANS_PER_STEP))
        if step_count is not None and step_count < min_step_count:
            raise InputError(f"{step_count} steps are too few for this time and field; the minimum is {min_step_count}")
        return replace(schedule, step_count=step_count or min_step_count)

    def estimate_log_time(self, field: float, error: float = 0.01) -> float | None:
        """Return ln of the time that misses the ground state with probability `error`, starting from `field`.

        Return None unless the projector driver has a narrow avoided crossing and there is no dephasing.
        """
        crossing = None if self.dephasing else self.hamiltonian.find_narrow_crossing(field)
        if crossing is None:
            return None
        if self.schedule_kind == "optimal":
            return crossing.estimate_log_optimal_time(error)
        return crossing.estimate_log_linear_time(field, error)

    def estimate_cost_s(self, schedule: AnnealSchedule) -> float:
        """Return the estimated seconds for `schedule` on one core of a current desktop processor."""
        space = self.space
        if self.dephasing:
            stage_ns = density_backend.estimate_stage_ns(self.problem.neuron_count)
        elif self.hamiltonian.levels:
            stage_ns = 2500 + 2 * len(self.hamiltonian.levels.energies)
        elif self._is_compiled:
            large_sizes = [n for n in self.problem.groups.sizes.tolist() if n > collective_spin.MAX_UNROLLED_GROUP_SIZE]
            stage_ns = 8000 + space.size * 4 // 3 + sum((space.size * n + n**3) // 25 for n in large_sizes)
        else:
            assert isinstance(space, SymmetricSpace)
            orders = map(collective_spin.count_states, numpy_backend.partition_spins(space.sizes))
            stage_ns = 8000 + sum(space.size * (4 + order // 10) + order**3 // 10 for order in orders)
        return 1e-9 * stage_ns * schedule.stage_count

    def run(
        self, schedule: AnnealSchedule, progress: ProgressCallback | None = None, until_step: int | None = None
    ) -> StateDistribution:
        """Return the state after `schedule`, or before its step `until_step`. `progress` gets (done, total)."""
        self.limits.check_time(self.estimate_cost_s(schedule), "this anneal", TIME_ADVICE)
        segments, space = self._iterate_monitored(schedule, progress, until_step), self.space
        with np.errstate(divide="ignore"):
            if self.dephasing:
                return density_backend.evolve_state(self.problem, self.hamiltonian.driver, self.dephasing, segments)
            if self.hamiltonian.levels:
                gains = self.hamiltonian.levels.evolve_state(segments)
                log_probabilities = 2 * np.log(np.abs(gains)) - self.problem.neuron_count * math.log(2)
                return self._make_distribution(log_probabilities, self._select_stored(gains))
            assert isinstance(space, SymmetricSpace)
            if self._is_compiled:
                from labctl.memory.annealing import compiled_backend

                probabilities, stored_amplitudes = compiled_backend.evolve_state(space, segments)
            else:
                amplitudes = numpy_backend.evolve_state(space, segments)
                probabilities, stored_amplitudes = np.abs(amplitudes) ** 2, self._select_stored(amplitudes)
            return self._make_distribution(np.log(probabilities) - space.compute_log_counts(), stored_amplitudes)

    def _select_stored(self, amplitudes: NDArray[np.complex128]) -> NDArray[np.complex128] | None:
        return amplitudes[self.space.stored_classes] if self.problem.eigenstates else None

    def _make_distribution(
        self, log_probabilities: Floats, stored_amplitudes: NDArray[np.complex128] | None
    ) -> StateDistribution:
        ground, space = self.hamiltonian.ground, self.space
        log_ground = np.logaddexp.reduce(log_probabilities[ground.classes] + space.compute_log_counts()[ground.classes])
        if ground.superposition is not None and stored_amplitudes is not None:
            overlap = abs(ground.superposition @ stored_amplitudes) / np.linalg.norm(stored_amplitudes)
            log_stored = np.logaddexp.reduce(log_probabilities[space.stored_classes])
            log_ground = np.logaddexp(log_ground, 2 * np.log(overlap) + log_stored)
        return StateDistribution(space, log_probabilities, float(log_ground))

    def _iterate_monitored(
        self, schedule: AnnealSchedule, progress: ProgressCallback | None, until_step: int | None
    ) -> Iterator[Stages]:
        done_count = 0
        for stages in schedule.iterate_segments(until_step):
            self.limits.check_deadline()
            yield stages
            done_count += len(stages.angles)
            if progress:
                progress(done_count, schedule.stage_count)

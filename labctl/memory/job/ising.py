"""Recall by the models whose neurons are ±1: Hopfield's network, the ground state and the anneal."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from labctl.memory import bipolar, hopfield, similarity, time_search
from labctl.memory.adiabatic import Annealer
from labctl.memory.ground import GroundSpace, compute_ground_state
from labctl.memory.ising import Floats, States
from labctl.memory.job.request import COUNT_ADVICE, RecallRequest
from labctl.memory.output import LN10
from labctl.memory.patterns import Patterns
from labctl.memory.problem import RecallProblem
from labctl.memory.quantum_result import QuantumResult
from labctl.memory.recalled_pattern import RecalledPattern
from labctl.memory.results import HopfieldResult, RecallResult

DEFAULT_RUN_COUNT = 100


class IsingRecaller:
    """Stores `memory` as neurons, and recalls from any cues under the options of `request`."""

    def __init__(self, memory: Patterns, request: RecallRequest) -> None:
        self.memory, self._request = memory, request
        self.patterns, self._notes = bipolar.convert_memory(memory)
        self._first_indices: dict[bytes, int] = {}  # A repeated pattern keeps the index of its first occurrence.
        for index, pattern in enumerate(self.patterns):
            self._first_indices.setdefault(pattern.tobytes(), index)
        self._distinct_patterns = self.patterns[list(self._first_indices.values())]
        if repeat_count := len(self.patterns) - len(self._distinct_patterns):
            counts = f"{repeat_count} of {len(self.patterns)}"
            self._notes += (f"{memory.source}: repeated patterns are stored once, so {counts} were left out",)

    def convert_cues(self, cues: Patterns) -> States:
        """Return the rows of `cues` as ±1, with 0 wherever they are unknown."""
        return bipolar.convert_cues(cues, self.memory)

    def convert_local_fields(self, local_fields: Floats) -> States:
        """Return the cue that the product `local_fields` of the weights and a state gives: its signs."""
        is_zero = np.abs(local_fields) <= 1e-9 * np.abs(local_fields).max()
        return np.where(is_zero, 0, np.sign(local_fields)).astype(np.int8)

    def recall_cues(self, cues: States, source: str) -> Iterator[RecallResult]:
        """Yield the result for each row of `cues`, as `convert_cues` gives them. Messages call them `source`."""
        request, limits, neuron_count = self._request, self._request.limits, cues.shape[1]
        is_classical = request.model == "hopfield"
        state_count = min(request.top, 2**neuron_count) + (request.shots or DEFAULT_RUN_COUNT * is_classical)
        limits.check_memory(len(cues) * state_count * (400 + 40 * neuron_count), "this recall", COUNT_ADVICE)
        limits.check_time(2e-5 * len(cues) * state_count, "this recall", COUNT_ADVICE)
        for cue in cues:
            limits.check_deadline()
            problem = self._make_problem(cue)
            result = self._recall_classical(problem) if is_classical else self._recall_quantum(problem)
            if isinstance(result, QuantumResult) and len(cues) > 1:  # Each result keeps its state.
                description = f"{len(cues)} results for {source}"
                limits.check_memory(16 * result.outcome.space.size * len(cues), description, COUNT_ADVICE)
            yield replace(result, notes=self._notes + result.notes)

    def _make_problem(self, cue: States) -> RecallProblem:
        request = self._request
        gamma = 0.0 if request.model == "hopfield" and request.gamma is None else request.gamma
        if request.couplings is not None:
            return RecallProblem.from_weights(request.couplings, self._distinct_patterns, cue, gamma)
        # Images are too correlated for Hebb's rule, and in a sequence one error spoils all later steps.
        rule = request.rule or ("projection" if self.memory.are_images or request.sequence else "hebb")
        problem = RecallProblem.from_arrays(self._distinct_patterns, cue, rule, gamma)
        if problem.is_coupled:
            entry_count, entry_s = len(problem.groups.sizes) ** 2, 1e-8 if rule == "storkey" else 2e-10
            description, advice = f"the {rule} weights of {len(cue)} neurons", "use --model holographic"
            request.limits.check_memory(32 * entry_count, description, advice)
            request.limits.check_time(len(problem.patterns) * entry_count * entry_s, description, advice)
        return problem

    def _recall_classical(self, problem: RecallProblem) -> HopfieldResult:
        request = self._request
        run_count = request.shots or DEFAULT_RUN_COUNT
        fixed_points = hopfield.run_network(problem, run_count, request.seed, request.limits)[: request.top]
        return HopfieldResult(
            model="hopfield",
            rule=problem.rule,
            memory=self.memory,
            cue=self._reshape_cue(problem.cue),
            results=[self._label_probable_state(state, math.log(count / run_count)) for state, count in fixed_points],
            gamma=problem.gamma,
            run_count=run_count,
        )

    def _recall_quantum(self, problem: RecallProblem) -> QuantumResult:
        request, driver = self._request, self._request.driver or "transverse"
        schedule, spectrum, log_time, dephasing = None, None, None, 0.0
        if request.model == "adiabatic":
            dephasing = request.dephasing or 0.0
            annealer = Annealer(problem, driver, request.limits, request.schedule or "linear", dephasing)
            schedule, outcome = _run_anneal(annealer, request)
            ground, log_time = annealer.hamiltonian.ground, annealer.estimate_log_time(schedule.field)
            spectrum = annealer.get_spectrum(schedule.field, request.progress) if request.spectrum else None
        else:
            outcome = compute_ground_state(problem, request.limits)
            ground = GroundSpace.from_space(outcome.space)
            if request.spectrum:
                annealer = Annealer(problem, driver, request.limits)
                spectrum = annealer.get_spectrum(request.field or annealer.get_default_field(1), request.progress)
        results = [self._label_probable_state(*entry) for entry in outcome.list_most_probable(request.top)]
        measured = outcome.sample_states(request.shots, request.seed) if request.shots else []
        return QuantumResult(
            model=request.model,
            rule=problem.rule,
            memory=self.memory,
            cue=self._reshape_cue(problem.cue),
            results=_add_first_order(results, problem) if problem.rule == "similarity" else results,
            notes=_list_gamma_notes(problem),
            problem=problem,
            driver=driver,
            outcome=outcome,
            ground_energy=ground.energy,
            limits=request.limits,
            schedule=schedule,
            requested_field=request.field,
            dephasing=dephasing,
            log10_time_needed=None if log_time is None else log_time / LN10,
            spectrum=spectrum,
            shots=[self._label_state(state, count=count) for state, count in measured],
        )

    def _label_state(self, state: States, **fields: Any) -> RecalledPattern:
        index = self._first_indices.get(state.tobytes())
        if index is None:
            return RecalledPattern(state, None, reversed_index=self._first_indices.get((-state).tobytes()), **fields)
        return RecalledPattern(state, index, self.memory.get_name(index), **fields)

    def _label_probable_state(self, state: States, log_probability: float) -> RecalledPattern:
        return self._label_state(state, probability=math.exp(log_probability), log10_probability=log_probability / LN10)

    def _reshape_cue(self, cue: States) -> Floats:
        return np.where(cue, cue, np.nan).reshape(self.memory.shape)


def _run_anneal(annealer: Annealer, request: RecallRequest) -> time_search.AnnealRun:
    if request.time is None:
        search = time_search.find_best_time if annealer.dephasing else time_search.run_until_converged
        return search(annealer, request.field, request.progress)
    schedule = annealer.make_schedule(request.time, request.field, request.steps)
    return schedule, annealer.run(schedule, request.progress)


def _add_first_order(results: list[RecalledPattern], problem: RecallProblem) -> list[RecalledPattern]:
    probabilities = similarity.compute_perturbation_series(problem.cue_shifts)[1].tolist()
    indices = (problem.find_pattern_index(match.pattern) for match in results)
    return [
        match if index is None else replace(match, first_order=probabilities[index])
        for match, index in zip(results, indices, strict=True)
    ]


def _list_gamma_notes(problem: RecallProblem) -> tuple[str, ...]:
    bound = problem.gamma_bound
    if bound is None or problem.gamma < bound:
        return ()
    return (f"gamma {problem.gamma:g} is not below the bound {bound:.4g}, so the cue may outweigh the memory",)

"""The energy along a path of single flips (the first paper's Fig. 1), and the annealed state on it (Fig. 2)."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from analysis.figures import Figure
from labctl.memory import hopfield
from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing.schedule import AnnealSchedule
from labctl.memory.distribution import StateDistribution
from labctl.memory.figures import BLUE, GREY, ORANGE
from labctl.memory.ising import Floats, States, compute_cue_energies
from labctl.memory.problem import RecallProblem

MAX_PATTERN_COUNT = 4
MAX_STEPS_BETWEEN_STATES = 100  # Over a longer distance, each step flips several neurons.
TRANSITION_FIELD = 0.9  # About the Λ at which the ground state changes from the driver's to the memory's.


def draw_landscape(problem: RecallProblem, best_state: States) -> Figure:
    """Draw H_mem, Γ·H_inp and their sum along a path through the cue, `best_state` and the nearest patterns."""
    path, cue_index = _make_flip_path(problem, [best_state])
    total, from_cue = problem.compute_energies(path), problem.gamma * compute_cue_energies(path, problem.cue)
    curves = {"A: $H_{mem}$": total - from_cue, r"B: $\Gamma H_{inp}$": from_cue, "C: $H_p$": total}
    figure, panels = _make_panels()
    for axes, (title, energies) in zip(panels, curves.items(), strict=True):
        _draw_energies(axes, problem, path, cue_index, energies)
        axes.set_title(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def draw_path(annealer: Annealer, schedule: AnnealSchedule, final: StateDistribution, best_state: States) -> Figure:
    """Draw the state on the landscape at three times of `schedule`, and a classical network's fixed point.

    `final` is the state at the end, and `best_state` its most probable basis state.
    """
    problem = annealer.problem
    fixed_points = [hopfield.run_network(replace(problem, gamma=0))[0][0]] if problem.is_coupled else []
    path, cue_index = _make_flip_path(problem, [best_state, *fixed_points])
    energies = problem.compute_energies(path)
    transition_time = schedule.time * float(schedule.compute_fractions(TRANSITION_FIELD))
    transition_step = bisect_left(range(schedule.step_count), transition_time, key=schedule.compute_step_time)
    figure, panels = _make_panels()
    for axes, step in zip(panels, (0, transition_step, schedule.step_count), strict=True):
        distribution = final if step == schedule.step_count else annealer.run(schedule, until_step=step)
        time = schedule.compute_step_time(step)
        _draw_energies(axes, problem, path, cue_index, energies)
        axes.set_title(f"t/time = {time / schedule.time:.2f}, Λ = {abs(schedule.compute_fields(time)):.1f}")
        areas = 6 + 500 * distribution.get_probabilities(path)
        axes.scatter(range(len(path)), energies, areas, ORANGE, alpha=0.7, lw=0, label="probability (area)", zorder=3)
    for state in fixed_points:
        indices = np.flatnonzero(np.all(path == state, axis=1))
        index = indices[np.abs(indices - cue_index).argmin()]
        panels[2].plot(index, energies[index], "v", color="black", ms=6, label="classical fixed point", zorder=4)
    legend = figure.legend(*panels[2].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    legend.legend_handles[2].set_sizes([60])  # type: ignore[union-attr]
    return figure


def _make_panels() -> tuple[Figure, NDArray[Any]]:
    figure = Figure((10, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    panels[0].set_ylabel("Energy")
    panels[1].set_xlabel("A path through the states, one flip at a time")
    return figure, panels


def _draw_energies(axes: Axes, problem: RecallProblem, path: States, cue_index: int, energies: Floats) -> None:
    stored = [index for index, state in enumerate(path) if problem.find_pattern_index(state) is not None]
    axes.plot(energies, color=GREY)
    axes.plot(stored, energies[stored], "o", mfc="none", color=BLUE, ms=10, label="stored pattern")
    axes.plot(cue_index, energies[cue_index], "x", color="black", label="cue (unknown neurons at −1)")
    axes.margins(0.08)
    axes.set_xticks([])


def _make_flip_path(problem: RecallProblem, extra_states: list[States]) -> tuple[States, int]:
    """Return a path through the nearest patterns and `extra_states`, and the index of the cue, which is midway."""
    order = np.argsort(compute_cue_energies(problem.patterns, problem.cue), kind="stable")
    nearest = problem.patterns[order[:MAX_PATTERN_COUNT]]
    waypoints = list({state.tobytes(): state for state in [*extra_states, *nearest]}.values())
    start = np.where(problem.cue, problem.cue, np.int8(-1))
    left, right = _connect_states([start, *waypoints[1::2]]), _connect_states([start, *waypoints[::2]])
    return np.array([*left[:0:-1], *right]), len(left) - 1


def _connect_states(waypoints: list[States]) -> list[States]:
    path = [waypoints[0]]
    for waypoint in waypoints[1:]:
        differing = np.flatnonzero(path[-1] != waypoint)
        for neurons in np.array_split(differing, np.clip(len(differing), 1, MAX_STEPS_BETWEEN_STATES)):
            if len(neurons):
                path.append(path[-1].copy())
                path[-1][neurons] *= -1
    return path

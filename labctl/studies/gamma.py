"""Appendix B's bounds: the cue weight Γ up to which the ground state is the nearest memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from labctl.errors import InputError
from labctl.memory.ground import compute_ground_state
from labctl.memory.options import ProgressCallback, Rule, check_options
from labctl.memory.problem import RecallProblem
from labctl.studies.random_memories import COLORS, make_random_problem, summarize_mean, validate_study
from labctl.studies.sweep import Study, run_sweep

if TYPE_CHECKING:
    from analysis.figures import Figure

RELATIVE_GAMMAS = np.arange(0.05, 2, 0.1)  # In units of the bound, which itself is a tie.


def sweep_gamma(
    *,
    neurons: int = 12,
    patterns: int = 1,
    rules: Sequence[Rule] = ("hebb", "projector"),
    known: float = 0.5,
    gammas: Sequence[float] | None = None,
    trials: int = 200,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure the probability that the ground state is the memory nearest to the cue, for each of `rules` and `gammas`.

    Each of the `trials` from `seed` stores `patterns` random patterns of N `neurons`. Its cue gives the fraction
    `known` of one, and the trials cycle through every number of inverted neurons, so they include the worst case.
    `gammas` defaults to twenty values up to twice the bound, or up to 2 where Appendix B gives none. `jobs`,
    `scheduler` and `progress` are as in `run_sweep`.
    """
    validate_study(neurons, patterns, known, 0, trials, seed=seed)
    if not rules or round(known * neurons) < 1:
        raise InputError(f"rules is {list(rules)} and known is {known}; expected a rule and at least one known neuron")
    for gamma in gammas or ():
        check_options(gamma=gamma)
    rows = []
    for rule in dict.fromkeys(rules):
        check_options(rule=rule)
        problems = [_make_problem(seed, trial, neurons, patterns, rule, known) for trial in range(trials)]
        bound = problems[0].gamma_bound
        values = sorted(set(gammas)) if gammas else (RELATIVE_GAMMAS * (bound or 1)).round(6).tolist()
        tasks = [(problem, values) for problem in problems]
        results = np.array(run_sweep(_run_trial, tasks, jobs=jobs, scheduler=scheduler, progress=progress))
        for gamma, probabilities in zip(values, results.T, strict=True):
            row = {"memory": rule, "gamma": gamma, "gamma_bound": bound, **summarize_mean("nearest", probabilities)}
            rows.append(row | {"worst": round(float(probabilities.min()), 6)})
    settings = {"neurons": neurons, "patterns": patterns, "known": known, "trials": trials, "seed": seed}
    return Study("gamma", settings, rows, _draw_study)


def _make_problem(
    seed: int, trial: int, neuron_count: int, pattern_count: int, rule: Rule, known: float
) -> RecallProblem:
    problem = make_random_problem((seed, trial), neuron_count, pattern_count, rule, known, 0, None)
    is_inverted = np.arange(neuron_count) < trial % (problem.known_count + 1)
    return replace(problem, cue=np.where(is_inverted, -problem.cue, problem.cue))


def _run_trial(problem: RecallProblem, gammas: Sequence[float]) -> list[float]:
    memories = problem.patterns
    if problem.is_coupled:  # Couplings store each pattern's negative too.
        memories = np.unique(np.vstack([memories, -memories]), axis=0)
    overlaps = memories @ problem.cue.astype(int)
    nearest = memories[overlaps == overlaps.max()]
    return [compute_ground_state(replace(problem, gamma=gamma)).get_probabilities(nearest).sum() for gamma in gammas]


def _draw_study(study: Study) -> Figure:
    from analysis.figures import Figure

    rules = list(dict.fromkeys(row["memory"] for row in study.rows))
    figure = Figure((1 + 3.6 * max(len(rules), 1.5), 3.4), layout="constrained")
    panels = figure.subplots(1, len(rules), sharey=True, squeeze=False)[0]
    for axes, rule in zip(panels, rules, strict=True):
        rows = [row for row in study.rows if row["memory"] == rule]
        gammas, means, errors, worst = (
            [row[key] for row in rows] for key in ("gamma", "nearest", "nearest_err", "worst")
        )
        axes.errorbar(gammas, means, errors, marker="o", ms=4, capsize=2, color=COLORS[2], label="mean over the cues")
        axes.plot(gammas, worst, ".", color=COLORS[0], label="worst cue")
        if (bound := rows[0]["gamma_bound"]) is not None:
            axes.axvline(bound, color=COLORS[3], linestyle="--", label=f"bound: {bound:.3g}")
        axes.set(xlabel="Γ", title=f"{rule} memory")
        axes.legend(frameon=False, loc="lower left", fontsize=9)
    panels[0].set(ylabel="Probability of the nearest memory", ylim=(-0.03, 1.03))
    figure.suptitle("N = {neurons}, p = {patterns}, {known:.0%} of the cue known".format(**study.settings))
    return figure

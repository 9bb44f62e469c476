"""The first paper's first open question: how many patterns the quantum memory holds, beside Hopfield's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from labctl.memory import hopfield
from labctl.memory.adiabatic import Annealer
from labctl.memory.ground import compute_ground_state
from labctl.memory.options import ProgressCallback, Rule
from labctl.memory.problem import RecallProblem
from labctl.studies.random_memories import COLORS, make_random_problem, summarize_mean, validate_study
from labctl.studies.sweep import Study, run_sweep

if TYPE_CHECKING:
    from analysis.figures import Figure

HOPFIELD_RUN_COUNT = 20
MAX_COLUMN_COUNT = 4
LABELS = {
    "hopfield": "Hopfield network",
    "hopfield_cued": "Hopfield network, cue kept as a field",
    "ground": "ground state",
    "adiabatic": "anneal",
}


def capacity(
    *,
    neurons: int | Sequence[int] = 16,
    patterns: int | None = None,
    rule: Rule = "hebb",
    known: float = 0.5,
    noise: float = 0.0,
    gamma: float | None = None,
    time: float = 60.0,
    trials: int = 50,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure the probability of exact recall with 1 to `patterns` (default N/2) random patterns of N `neurons`.

    `neurons` is one size or several. The cue gives the fraction `known` of a pattern, with each neuron inverted with
    probability `noise`. `rule`, `gamma` and `time` are as in `recall`, and `jobs`, `scheduler` and `progress` as in
    `run_sweep`. Every model gets the same `trials` memories and cues from `seed`. Errors are standard errors of the
    mean.
    """
    sizes = sorted(set(np.atleast_1d(neurons).tolist()))
    for size in sizes or [0]:
        validate_study(size, patterns or size // 2, known, noise, trials, rule=rule, gamma=gamma, time=time, seed=seed)
    points = [(size, count) for size in sizes for count in range(1, (patterns or size // 2) + 1)]
    tasks = [
        (make_random_problem((seed, count, trial), size, count, rule, known, noise, gamma), time, trial)
        for size, count in reversed(points)  # The largest first, so that one too large is refused at once.
        for trial in range(trials)
    ]
    results = run_sweep(_run_trial, tasks, jobs=jobs, scheduler=scheduler, progress=progress)[::-1]
    rows = []
    for (size, count), batch in zip(points, batched(results, trials, strict=True), strict=True):
        row: dict[str, float] = {"neurons": size, "patterns": count, "load": count / size}
        for model in batch[0]:
            row |= summarize_mean(model, [result[model] for result in batch])
        rows.append(row)
    used_gammas = {problem.gamma for problem, _, _ in tasks}  # A projector's default depends on the size.
    settings = {"neurons": sizes if len(sizes) > 1 else sizes[0], "memory": rule, "known": known, "noise": noise}
    settings |= {"gamma": used_gammas.pop() if len(used_gammas) == 1 else None, "time": time}
    return Study("capacity", settings | {"trials": trials, "seed": seed}, rows, _draw_study)


def _run_trial(problem: RecallProblem, time: float, seed: int) -> dict[str, float]:
    annealer, expected, probabilities = Annealer(problem), problem.patterns[0], {}
    if problem.is_coupled:
        for model, network in (("hopfield", replace(problem, gamma=0)), ("hopfield_cued", problem)):
            fixed_points = hopfield.run_network(network, HOPFIELD_RUN_COUNT, seed)
            probabilities[model] = (
                sum(count for state, count in fixed_points if np.array_equal(state, expected)) / HOPFIELD_RUN_COUNT
            )
    for model, outcome in (
        ("ground", compute_ground_state(problem)),
        ("adiabatic", annealer.run(annealer.make_schedule(time))),
    ):
        probabilities[model] = float(outcome.get_probabilities(expected)[0])
    return probabilities


def _draw_study(study: Study) -> Figure:
    from analysis.figures import Figure

    sizes = sorted({row["neurons"] for row in study.rows})
    column_count = min(len(sizes), MAX_COLUMN_COUNT)
    row_count = -(-len(sizes) // column_count)
    figure = Figure((max(6.4, 3.2 * column_count), 1.2 + 2.8 * row_count), layout="constrained")
    panels = figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, size in zip(panels, sizes, strict=False):
        rows = [row for row in study.rows if row["neurons"] == size]
        for (model, label), color in zip(LABELS.items(), COLORS, strict=True):
            if model in rows[0]:
                loads, probabilities, errors = ([row[key] for row in rows] for key in ("load", model, f"{model}_err"))
                axes.errorbar(loads, probabilities, errors, marker="o", ms=4, capsize=2, color=color, label=label)
        axes.set(xlabel="Load p / N", ylim=(0, 1.03), title=f"{size} neurons")
    for axes in panels[len(sizes) :]:
        axes.set_axis_off()
    panels[0].set_ylabel("Probability of exact recall")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("{memory} memory, {known:.0%} of the cue known, {noise:.0%} noise".format(**study.settings))
    return figure

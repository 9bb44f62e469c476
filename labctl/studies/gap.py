"""The first paper's second open question: how the minimum gap, and the time that recall needs, grow with N."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from labctl.memory.adiabatic import Annealer
from labctl.memory.options import Driver, ProgressCallback, Rule
from labctl.memory.problem import RecallProblem
from labctl.studies.random_memories import COLORS, make_random_problem, validate_study
from labctl.studies.sweep import Study, run_sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from analysis.figures import Figure

TARGET_PROBABILITY = 0.9  # The time needed is that which ends in the ground state with this probability.
MAX_TIME = 4096
TIME_LABELS = {"time": "linear schedule", "optimal_time": "optimal schedule"}


def gap(
    *,
    neurons: Sequence[int] = (4, 6, 8, 10, 12, 14, 16),
    patterns: int = 3,
    rule: Rule = "hebb",
    driver: Driver = "transverse",
    known: float = 0.5,
    noise: float = 0.0,
    gamma: float | None = None,
    field: float = 10.0,
    trials: int = 20,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure the minimum gap, and the time for 90% recall on each schedule, for each size in `neurons`.

    Each of the `trials` from `seed` stores `patterns` random patterns. `known` and `noise` are as in `capacity`,
    `rule`, `driver`, `gamma` and `field` as in `recall`, and `jobs`, `scheduler` and `progress` as in `run_sweep`.

    The values spread over decades, so a row has the median of their logarithms and its bootstrap error. `unfinished`
    counts the trials that the linear schedule left short of 90% at `MAX_TIME`; a median is None where they are too
    many.
    """
    sizes = sorted(set(neurons))
    options = {"rule": rule, "driver": driver, "gamma": gamma, "field": field, "seed": seed}
    validate_study(min(sizes, default=0), patterns, known, noise, trials, **options)
    tasks = [
        (make_random_problem((seed, size, trial), size, patterns, rule, known, noise, gamma), driver, field)
        for size in reversed(sizes)  # The largest first, so that one too large is refused at once.
        for trial in range(trials)
    ]
    results = run_sweep(_run_trial, tasks, jobs=jobs, scheduler=scheduler, progress=progress)
    rows = []
    for size, columns in zip(sizes, np.reshape(results, (-1, trials, 3)).transpose(0, 2, 1)[::-1], strict=True):
        row: dict[str, float | None] = {"neurons": size}
        for name, log10_values in zip(("gap", *TIME_LABELS), columns, strict=True):
            row |= _summarize_median(name, log10_values, seed)
        rows.append(row | {"unfinished": int(np.isinf(columns[1]).sum())})
    settings = {"patterns": patterns, "memory": rule, "driver": driver, "known": known, "noise": noise, "gamma": gamma}
    return Study("gap", settings | {"field": field, "trials": trials, "seed": seed}, rows, _draw_study)


def _run_trial(problem: RecallProblem, driver: Driver, field: float) -> tuple[float, float, float]:
    linear, optimal = Annealer(problem, driver), Annealer(problem, driver, schedule_kind="optimal")
    log10_gap = optimal.get_spectrum(field).log_gap / math.log(10)
    return log10_gap, _find_log10_time(linear, field), _find_log10_time(optimal, field)


def _find_log10_time(annealer: Annealer, field: float) -> float:
    """Double the time until it is enough, then bisect. A long time at a narrow crossing has a closed form."""
    log_time = annealer.estimate_log_time(field, error=1 - TARGET_PROBABILITY)
    if log_time is not None and log_time > math.log(MAX_TIME / 4):
        return log_time / math.log(10)

    def is_enough(log2_time: float) -> bool:
        return annealer.run(annealer.make_schedule(2**log2_time, field)).ground_probability >= TARGET_PROBABILITY

    high: float = next(filter(is_enough, range(MAX_TIME.bit_length())), math.inf)
    for step in (1 / 2, 1 / 4, 1 / 8):
        if high < math.inf and is_enough(high - step):
            high -= step
    return high * math.log10(2)


def _summarize_median(name: str, log10_values: np.ndarray, seed: int) -> dict[str, float | None]:
    median = float(np.median(log10_values))
    medians = np.median(np.random.default_rng(seed).choice(log10_values, (1000, len(log10_values))), axis=1)
    low, high = np.quantile(medians, [0.16, 0.84], method="nearest").tolist()
    columns = {name: 10**median if median < 308 else math.inf, f"log10_{name}": median}
    columns[f"log10_{name}_err"] = round((high - low) / 2, 6)
    return {column: value if math.isfinite(value) else None for column, value in columns.items()}


def _draw_study(study: Study) -> Figure:
    from analysis.figures import Figure

    figure = Figure((8, 3.4), layout="constrained")
    gap_axes, time_axes = figure.subplots(1, 2)
    _draw_medians(gap_axes, study, {"gap": "gap"}, "minimum gap")
    _draw_medians(time_axes, study, TIME_LABELS, f"time for {TARGET_PROBABILITY:.0%}")
    time_axes.legend(frameon=False)
    figure.suptitle("{patterns} patterns, {memory} memory, {driver} driver, field {field:g}".format(**study.settings))
    return figure


def _draw_medians(axes: Axes, study: Study, labels: dict[str, str], quantity: str) -> None:
    keys = [("neurons", f"log10_{name}", f"log10_{name}_err") for name in labels]
    series = np.array([[[row[key] for row in study.rows] for key in triple] for triple in keys], float)
    is_linear = np.all(np.abs(np.nan_to_num(series[:, 1])) < 3)
    for (sizes, medians, errors), label, color in zip(series, labels.values(), COLORS[2:], strict=False):
        if is_linear:
            medians, errors = 10**medians, np.abs(10 ** (medians + np.outer([-1, 1], errors)) - 10**medians)
            axes.update_datalim([(sizes[0], 0)])
        axes.errorbar(sizes, medians, errors, marker="o", ms=4, capsize=2, color=color, label=label)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="Neurons", ylabel=f"Median {quantity}" if is_linear else f"log₁₀ of the median {quantity}")

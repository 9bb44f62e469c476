"""The second paper's claim that phase coding performs as well as amplitude coding, and both together perhaps better."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from labctl.errors import InputError
from labctl.memory.holographic import Hologram, Waves
from labctl.memory.limits import Limits
from labctl.memory.options import Coding, Ensemble, ProgressCallback, check_options
from labctl.studies.random_memories import COLORS, summarize_mean, validate_trial_count
from labctl.studies.sweep import Study, run_sweep

if TYPE_CHECKING:
    from analysis.figures import Figure

CODINGS: tuple[Coding, ...] = ("amplitude", "phase", "both")
MEASURES = {"recall": "Probability of the right pattern", "fidelity": "Overlap of the output with it"}
CUES_PER_TRIAL = 20


def measure_codings(
    *,
    points: int = 128,
    loads: Sequence[float] = (0.125, 0.25, 0.5, 1, 2, 4, 8),
    noises: Sequence[float] = (0, 1, 2, 3, 4, 6),
    ensemble: Ensemble = "values",
    trials: int = 50,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure Hebbian holographic recall in each coding, for each of `loads` (p/N) and `noises`, on N `points`.

    A cue is a stored pattern plus Gaussian noise, whose rms is `noises` times the pattern's. With the `ensemble`
    "values" all codings encode the same Gaussian values; with "waves" each stores random waves of its own kind. A row
    has each coding's `recall`, the probability that the largest overlap is the cued pattern's, and its `fidelity`, the
    normalised overlap of the decoded output with that pattern. Errors are standard errors over the `trials` memories
    from `seed`. `jobs`, `scheduler` and `progress` are as in `run_sweep`.
    """
    check_options(ensemble=ensemble, seed=seed)
    validate_trial_count(trials)
    if (
        points < 2
        or not loads
        or not noises
        or not all(0 < x < 1e6 for x in loads)
        or not all(0 <= x < 1e6 for x in noises)
    ):
        raise InputError(
            f"points is {points}, loads are {list(loads)} and noises are {list(noises)}; "
            "expected at least 2 points, positive loads and non-negative noises"
        )
    pattern_counts, noises = sorted({max(1, round(load * points)) for load in loads}), sorted(set(noises))
    Limits().check_memory(64 * pattern_counts[-1] * points, "the largest memory", "lower the points or the loads")
    tasks = [
        ((seed, count, trial), count, points, noises, ensemble) for count in pattern_counts for trial in range(trials)
    ]
    results = run_sweep(_run_trial, tasks, jobs=jobs, scheduler=scheduler, progress=progress)
    scores = np.reshape(results, (len(pattern_counts), trials, len(noises), -1))
    columns = [f"{coding}_{measure}" for coding, measure in product(CODINGS, MEASURES)]
    rows = []
    for (count_index, count), (noise_index, noise) in product(enumerate(pattern_counts), enumerate(noises)):
        row = {"patterns": count, "load": count / points, "noise": noise}
        for column, values in zip(columns, scores[count_index, :, noise_index].T, strict=True):
            row |= summarize_mean(column, values)
        rows.append(row)
    return Study(
        "holographic", {"points": points, "ensemble": ensemble, "trials": trials, "seed": seed}, rows, _draw_study
    )


def _run_trial(
    seed: tuple[int, ...], pattern_count: int, point_count: int, noises: Sequence[float], ensemble: Ensemble
) -> np.ndarray:
    """Return the scores as noises × codings × measures."""
    rng, cue_count = np.random.default_rng(seed), min(pattern_count, CUES_PER_TRIAL)
    values, errors = (rng.standard_normal((2, count, point_count), np.float32) for count in (pattern_count, cue_count))
    scores = np.empty((len(noises), len(CODINGS), len(MEASURES)))
    for coding_index, coding in enumerate(CODINGS):
        patterns, noise_waves = values[0], errors[0]
        if ensemble == "waves" and coding != "amplitude":
            patterns, noise_waves = ((parts[0] + 1j * parts[1]) / 2**0.5 for parts in (values, errors))
            patterns = np.sign(patterns) if coding == "phase" else patterns
        hologram, expected = Hologram(patterns, coding), patterns[:cue_count]
        for noise_index, noise in enumerate(noises):
            reconstruction = hologram.recall(expected + noise * noise_waves)
            recall = np.mean(reconstruction.nearest == np.arange(cue_count))
            scores[noise_index, coding_index] = recall, _compute_overlaps(reconstruction.recalled, expected).mean()
    return scores


def _compute_overlaps(first: Waves, second: Waves) -> np.ndarray:
    return np.vecdot(first, second).real / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))


def _draw_study(study: Study) -> Figure:
    """Draw each measure against the load at the middle noise, and against the noise at the middle load."""
    from analysis.figures import Figure

    figure = Figure((8, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex="col", sharey=True)
    for column, (varied, fixed) in enumerate([("load", "noise"), ("noise", "load")]):
        fixed_values = sorted({row[fixed] for row in study.rows})
        middle = fixed_values[len(fixed_values) // 2]
        rows = [row for row in study.rows if row[fixed] == middle]
        for axes, measure in zip(panels[:, column], MEASURES, strict=True):
            for coding, color in zip(CODINGS, COLORS[1:], strict=True):
                keys = varied, f"{coding}_{measure}", f"{coding}_{measure}_err"
                x, y, error = ([row[key] for row in rows] for key in keys)
                axes.errorbar(x, y, error, marker="o", ms=4, capsize=2, color=color, label=coding)
        panels[0, column].set_title(f"At a {fixed} of {middle:g}", fontsize=10)
    for axes, label in zip(panels[:, 0], MEASURES.values(), strict=True):
        axes.set(ylabel=label, ylim=(0, 1.03))
    panels[1, 0].set_xscale("log", base=2)
    panels[1, 0].xaxis.set_major_formatter("{x:g}")
    panels[1, 0].set(xlabel="Load p / N")
    panels[1, 1].set(xlabel="Noise rms / pattern rms")
    panels[0, 1].legend(frameon=False)
    figure.suptitle("Hebbian hologram of {points} points, random {ensemble}".format(**study.settings))
    return figure

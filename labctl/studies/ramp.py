"""The overlap that the paper's linear ramp reaches, against its duration, peak field and step count."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labctl.errors import InputError
from labctl.settings.experiment import LinearRamp
from labctl.settings.sample import Sample, load_sample
from labctl.simulation.states import make_uniform_state
from labctl.simulation.targets import DISTINCT_CUES, DISTINCT_TARGETS, DISTINCT_WEIGHTS
from labctl.spin_system import Spin, SpinSystem
from labctl.studies.sweep import Row, Study, run_sweep

if TYPE_CHECKING:
    from analysis.figures import Figure

DURATIONS_MS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200)
PEAKS_HZ = (100, 150, 200, 250, 300, 400, 500, 600, 800, 1000)
STEP_COUNTS = (10, 30, 100)
MAX_RAMP_COUNT = 1_000_000
MAX_PEAK_HZ = 25_000  # A hard pulse.
STEPS_PER_TASK = 50_000
MIN_PARALLEL_TASK_COUNT = 40  # Fewer tasks finish before the processes have started.
MAX_PANEL_COUNT = 5
COLUMNS = ("steps", "duration_ms", "peak_hz", "overlap", "relaxed_overlap", "lowest_relaxed_overlap")


def ramp(
    *,
    sample: str | Path | Sample = "formate",
    durations_ms: Sequence[float] = DURATIONS_MS,
    peaks_hz: Sequence[float] = PEAKS_HZ,
    steps: Sequence[int] = STEP_COUNTS,
    offset_hz: float = 100.0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Study:
    """Simulate the ten cases on `sample` for every combination of `durations_ms`, `peaks_hz` and `steps`.

    `offset_hz` is the cue's strength. A row holds the mean overlap without relaxation, and the mean and the lowest
    with it. For `jobs`, `scheduler` and `progress`, see `run_sweep`.
    """
    sample = load_sample(sample)
    sample.get_spin_pair("a study of the ramp")
    sample.require_relaxation_times("a study of the ramp")
    durations_ms, peaks_hz, steps = sorted(set(durations_ms)), sorted(set(peaks_hz)), sorted(set(steps))
    _validate_axes(durations_ms, peaks_hz, steps, offset_hz)
    grid, system = list(product(durations_ms, peaks_hz)), sample.spin_system
    tasks = [
        (system, step_count, offset_hz, grid[start : start + STEPS_PER_TASK // step_count])
        for step_count in steps
        for start in range(0, len(grid), STEPS_PER_TASK // step_count)
    ]
    jobs = jobs or (1 if len(tasks) < MIN_PARALLEL_TASK_COUNT else None)
    parts = run_sweep(_compute_rows, tasks, jobs=jobs, scheduler=scheduler, progress=progress)
    settings = {"sample": sample.name, "offset_hz": offset_hz}
    axes = {"durations_ms": durations_ms, "peaks_hz": peaks_hz, "steps": steps}
    return Study("ramp", settings | axes, [row for part in parts for row in part], _plot_study)


def _validate_axes(
    durations_ms: Sequence[float], peaks_hz: Sequence[float], steps: Sequence[int], offset_hz: float
) -> None:
    if not 0 < (ramp_count := len(durations_ms) * len(peaks_hz) * len(steps)) <= MAX_RAMP_COUNT:
        raise InputError(f"the study has {ramp_count:,} ramps; expected 1 to {MAX_RAMP_COUNT:,}")
    for key, values in ("duration_ms", durations_ms), ("peak_hz", peaks_hz), ("steps", steps):
        for value in values:
            LinearRamp.from_table({key: value, "offset_hz": offset_hz}, "ramp")
    if peaks_hz[-1] > MAX_PEAK_HZ:
        raise InputError(f"ramp: peak_hz is {peaks_hz[-1]:,g}; the maximum is {MAX_PEAK_HZ:,}")


def _compute_rows(system: SpinSystem, step_count: int, offset_hz: float, grid: list[tuple[float, float]]) -> list[Row]:
    from labctl.simulation.liouvillian import make_ramp_propagator, make_weights, vectorize_states  # Imports numba.

    unrelaxed = SpinSystem(tuple(Spin(spin.label, spin.isotope) for spin in system.spins), system.couplings_hz)
    unit_ramp = LinearRamp(steps=step_count, peak_hz=1, offset_hz=offset_hz)
    schedule = unit_ramp.make_schedule(-1, (0, 0), system.couplings_hz[0][1])
    durations_ms, peaks_hz = np.array(grid, float).T
    fields_hz = np.multiply.outer(peaks_hz, [step.fields_hz for step in schedule])
    initial, overlaps = vectorize_states(make_uniform_state(2)), np.empty((2, len(grid), len(DISTINCT_CUES)))
    for column, (cue, target) in enumerate(zip(DISTINCT_CUES, vectorize_states(DISTINCT_TARGETS), strict=True)):
        offsets_hz = np.outer([step.offset_hz for step in schedule], cue)
        weights = make_weights(durations_ms / 1e3 / step_count, fields_hz, offsets_hz)
        for index, variant in enumerate((unrelaxed, system)):
            overlaps[index, :, column] = make_ramp_propagator(variant).propagate_states(weights, initial) @ target
    values = np.column_stack([*(overlaps @ DISTINCT_WEIGHTS), overlaps[1].min(axis=1)]).round(6).tolist()
    return [
        dict(zip(COLUMNS, (step_count, *point, *row), strict=True)) for point, row in zip(grid, values, strict=True)
    ]


def _plot_study(study: Study) -> Figure:
    """Draw a map for each number of steps, or for a few across their range."""
    from analysis.figures import Figure

    durations_ms, peaks_hz, steps = (study.settings[axis] for axis in ("durations_ms", "peaks_hz", "steps"))
    indices = np.linspace(0, len(steps) - 1, min(len(steps), MAX_PANEL_COUNT)).round().astype(int)
    figure = Figure(figsize=(2 + 3 * len(indices), 5.6), layout="constrained")
    panels = figure.subplots(2, len(indices), sharex=True, sharey=True, squeeze=False)
    for row_index, (column, title) in enumerate([("overlap", "no relaxation"), ("relaxed_overlap", "relaxed")]):
        maps = np.reshape([values[column] for values in study.rows], (len(steps), len(durations_ms), len(peaks_hz)))
        for axes, index in zip(panels[row_index], indices, strict=True):
            image = axes.imshow(maps[index].T, origin="lower", aspect="auto", vmin=0.25, vmax=1)
            axes.plot(*np.unravel_index(maps[index].argmax(), maps[index].shape), "x", color="crimson")
            axes.set_title(f"{steps[index]} steps, {title}: best {maps[index].max():.3f}", fontsize=10)
            for axis, values in (axes.xaxis, durations_ms), (axes.yaxis, peaks_hz):
                ticks = range(0, len(values), len(values) // 7 + 1)
                axis.set_ticks(ticks, [f"{values[tick]:.5g}" for tick in ticks])
    figure.supxlabel("Duration (ms)", fontsize=10)
    figure.supylabel("Peak field (Hz)", fontsize=10)
    figure.colorbar(image, ax=panels, label="Mean overlap of the ten cases", aspect=35)
    figure.suptitle(f"Linear ramps on {study.settings['sample']}, simulated", parse_math=False)
    return figure

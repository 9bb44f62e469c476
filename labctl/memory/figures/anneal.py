"""Figures of an anneal against time."""

from collections.abc import Sequence

import numpy as np

from analysis.figures import Figure
from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing.schedule import AnnealSchedule
from labctl.memory.figures import BLUE, GREY, ORANGE
from labctl.memory.output import LN10
from labctl.memory.spectrum import EnergySpectrum

TIME_FACTORS = 2 ** np.linspace(-4, 3, 15)


def draw_spectrum(spectrum: EnergySpectrum, schedule: AnnealSchedule) -> Figure:
    """Draw the excitation energies of `spectrum` against the time of `schedule`, and mark the minimum gap."""
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    is_drawn = spectrum.fields <= max(5, 2 * spectrum.gap_field)  # At stronger fields the driver dominates.
    fractions, energies = schedule.compute_fractions(spectrum.fields[is_drawn]), spectrum.energies[is_drawn]
    axes.plot(fractions, energies[:, 1:] - energies[:, :1], color=BLUE)
    gap = f"{spectrum.gap:.3g}" if spectrum.gap > 1e-4 else f"$10^{{{spectrum.log_gap / LN10:.1f}}}$"
    gap_fraction = schedule.compute_fractions(spectrum.gap_field)
    axes.plot(gap_fraction, spectrum.gap, "o", color=ORANGE, label=f"minimum gap: {gap}", clip_on=False)
    axes.set(xlabel="t / time", ylabel="Energy above the lowest level", xlim=(fractions[0], 1), ylim=(0, None))
    axes.legend(frameon=False)
    return figure


def draw_time_scan(annealers: Sequence[Annealer], time: float, field: float | None) -> Figure:
    """Draw the ground-state probability of each of `annealers` for anneals from 1/16 to 8 times `time`.

    `field` is the initial Λ, or None for each time's default. The first annealer's point at `time` is marked.
    """
    figure = Figure((7, 3.6), layout="constrained")
    axes, times = figure.subplots(), (time * TIME_FACTORS).tolist()
    for annealer, color in zip(annealers, (BLUE, GREY), strict=False):
        # The longest first, so that a scan beyond the limits is refused at once.
        runs = [annealer.run(annealer.make_schedule(length, field)) for length in reversed(times)]
        probabilities = [run.ground_probability for run in reversed(runs)]
        label = f"dephasing rate {annealer.dephasing:g}" if annealer.dephasing else "no dephasing"
        axes.semilogx(times, probabilities, ".-", color=color, label=label)
        if annealer is annealers[0]:
            axes.plot(time, probabilities[times.index(time)], "o", color=ORANGE, label=f"this anneal: time {time:g}")
    xlabel = f"Time of the anneal ({annealers[0].schedule_kind} schedule)"
    axes.set(xlabel=xlabel, ylabel="Probability of the ground state", ylim=(0, 1.03))
    axes.legend(frameon=False)
    return figure

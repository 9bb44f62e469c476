"""The subtraction of tall lines, such as a solvent's, whose flanks hide smaller peaks from a search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Fid
from analysis.fitting.lineshape import fit_shared_shape
from analysis.fitting.model import Line, get_model
from analysis.fitting.peaks import MagnitudeSpectrum, find_sharpest_spectrum, iterate_resolutions
from analysis.fitting.refine import FitStart, refine_fit

MAX_LINE_COUNT = 3
MIN_DOMINANT_SIGMAS = 30.0
MIN_DOMINANT_RATIO = 2.5
REMNANT_WIDTHS = 1.0
MAX_MISFIT = 0.03  # A line that is further from Lorentzian is subtracted with its own shape.
SHAPE_DEGREE = 5


class Remainder(NamedTuple):
    """A FID from which `lines` were subtracted."""

    fid: Fid
    lines: tuple[Line, ...] = ()
    largest_area: float = 0.0

    def iterate_resolutions(self, spacing_hz: float) -> Iterator[MagnitudeSpectrum]:
        """Yield the spectra of `iterate_resolutions`, without the peaks that the subtracted lines leave behind."""
        for spectrum in iterate_resolutions(self.fid, spacing_hz):
            limits_hz = [(hz, REMNANT_WIDTHS * width_hz) for hz, width_hz in self.lines]
            peaks = [peak for peak in spectrum.peaks if all(abs(peak.hz - hz) > limit_hz for hz, limit_hz in limits_hz)]
            yield replace(spectrum, peaks=peaks)


def has_dominant_line(fid: Fid, rank: int) -> bool:
    """Return whether the tallest peak of `fid` is far taller than that of `rank`, counted from 0, or hides it."""
    peaks = find_sharpest_spectrum(list(iterate_resolutions(fid, fid.spectral_width_hz))).clear_peaks
    return len(peaks) <= rank or peaks[0].sigmas > MIN_DOMINANT_RATIO * peaks[rank].sigmas


def iterate_remainders(fid: Fid) -> Iterator[Remainder]:
    """Yield `fid` less its tallest line, then less the next tallest too, and so on."""
    remainder = Remainder(fid)
    for _ in range(MAX_LINE_COUNT):
        spectrum = find_sharpest_spectrum(list(remainder.iterate_resolutions(fid.spectral_width_hz)))
        peaks = spectrum.clear_peaks
        if not peaks or peaks[0].sigmas < MIN_DOMINANT_SIGMAS:
            return
        parameters, others_hz = np.array([peaks[0].hz, spectrum.bin_hz]), [peak.hz for peak in peaks[1:]]
        solution = refine_fit(FitStart(remainder.fid, get_model(((),)), parameters, others_hz=others_hz))
        if solution.compute_misfit() > MAX_MISFIT:
            solution = fit_shared_shape(solution, SHAPE_DEGREE)
        [decay] = fid.compute_decays(solution.model.compute_poles(solution.parameters)[:1], len(fid.samples))
        if solution.envelope is not None:
            decay = decay * np.pad(solution.envelope, (0, len(decay) - len(solution.envelope)), mode="edge")
        samples = remainder.fid.samples - solution.areas[0] * decay
        line = Line(*solution.parameters[:2].tolist())
        remainder = Remainder(
            Fid(samples, fid.spectral_width_hz, fid.start_points),
            (*remainder.lines, line),
            max(remainder.largest_area, abs(solution.areas[0])),
        )
        yield remainder

"""The only path from a FID to a spectrum, built on nmrglue: window, zero filling, transform, phase, baseline, peaks."""

from analysis.processing.batch import plot_spectra, read_spectra
from analysis.processing.decimation import decimate_trace
from analysis.processing.fourier import apply_phase, apply_window, inverse_transform, transform_fid
from analysis.processing.integrals import Integral
from analysis.processing.peaks import SpectrumPeak, find_peak_indices
from analysis.processing.pipeline import read_spectrum, to_spectrum
from analysis.processing.spectrum import Spectrum

__all__ = [
    "Integral",
    "Spectrum",
    "SpectrumPeak",
    "apply_phase",
    "apply_window",
    "decimate_trace",
    "find_peak_indices",
    "inverse_transform",
    "plot_spectra",
    "read_spectra",
    "read_spectrum",
    "to_spectrum",
    "transform_fid",
]

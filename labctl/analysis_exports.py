"""The functions of `analysis` that `labctl` exports. lazy_loader imports only from a package's own modules."""

from analysis.fitting import fit_doublet, fit_files, fit_multiplet, fit_series, make_fit_frame
from analysis.processing import plot_spectra, read_spectra, read_spectrum, to_spectrum
from analysis.readers import read_signal

__all__ = [
    "fit_doublet",
    "fit_files",
    "fit_multiplet",
    "fit_series",
    "make_fit_frame",
    "plot_spectra",
    "read_signal",
    "read_spectra",
    "read_spectrum",
    "to_spectrum",
]

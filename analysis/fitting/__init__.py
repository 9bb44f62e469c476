"""Fits: a multiplet's signed lines, and T1, T2 or the nutation rate from a series."""

from analysis.fitting.batch import fit_files
from analysis.fitting.curves import Curve, CurveKind, fit_curve
from analysis.fitting.doublet import Doublet
from analysis.fitting.doublet_fit import fit_doublet
from analysis.fitting.formatting import format_with_error
from analysis.fitting.multiplet import ExpectedMultiplet, MultipletFit
from analysis.fitting.multiplet_fit import fit_multiplet
from analysis.fitting.named_multiplet import Multiplet
from analysis.fitting.reference import fit_reference, validate_reference
from analysis.fitting.referenced import fit_with_reference
from analysis.fitting.result import Failure, make_fit_frame
from analysis.fitting.series import fit_series

__all__ = [
    "Curve",
    "CurveKind",
    "Doublet",
    "ExpectedMultiplet",
    "Failure",
    "Multiplet",
    "MultipletFit",
    "fit_curve",
    "fit_doublet",
    "fit_files",
    "fit_multiplet",
    "fit_reference",
    "fit_series",
    "fit_with_reference",
    "format_with_error",
    "make_fit_frame",
    "validate_reference",
]

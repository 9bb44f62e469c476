"""Fits as lines of a text table. The columns have fixed widths, since a batch is too long to measure first."""

from typing import Literal

from analysis.fitting.curves import Curve, CurveKind
from analysis.fitting.doublet import Doublet
from analysis.fitting.formatting import format_with_error
from analysis.fitting.named_multiplet import Multiplet

type FitKind = CurveKind | Literal["multiplet"] | None  # None stands for doublets.

_DOUBLET_FORMAT = "{:>9} {:>18} {:>10} {:>22} {:>22}  {}"
_MULTIPLET_FORMAT = "{:>9} {:<7} {:<50} {:>10} {:>22}  {}"
_CURVE_FORMAT = "{:>9} {:>22}  {}"


def format_table_header(kind: FitKind) -> str:
    """Return the column headings for fits of `kind`."""
    match kind:
        case None:
            return _DOUBLET_FORMAT.format("ppm", "J (Hz)", "width (Hz)", "left", "right", "data")
        case "multiplet":
            return _MULTIPLET_FORMAT.format("ppm", "pattern", "J (Hz)", "width (Hz)", "area", "data")
        case "nutation":
            return _CURVE_FORMAT.format("ppm", "nutation (Hz)", "90° (µs)  data")
        case _:
            return _CURVE_FORMAT.format("ppm", f"{kind.upper()} (s)", "data")


def format_table_row(fit: Doublet | Multiplet | Curve) -> str:
    """Return the line for `fit`."""
    name = fit.label + (" (simulated)" if fit.simulated else "") + (f": {fit.problem}" if fit.problem else "")
    ppm = f"{fit.center_ppm:.4f}"
    if isinstance(fit, Curve):
        pulse = f"{fit.pulse_90_us:8.4g}  " if fit.pulse_90_us else ""
        return _CURVE_FORMAT.format(ppm, format_with_error(fit.value, fit.error), pulse + name)
    width = f"{fit.width_hz:.2f}"
    if isinstance(fit, Multiplet):
        couplings = ", ".join(map(format_with_error, fit.couplings_hz, fit.couplings_err_hz, strict=True))
        return _MULTIPLET_FORMAT.format(
            ppm, fit.multiplicity, couplings, width, format_with_error(fit.area, fit.area_err), name
        )
    left, right = format_with_error(fit.left, fit.left_err), format_with_error(fit.right, fit.right_err)
    return _DOUBLET_FORMAT.format(ppm, format_with_error(fit.j_hz, fit.j_err_hz), width, left, right, name)

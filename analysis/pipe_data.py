"""FIDs and spectra as nmrglue's NMRPipe `(dic, data)`."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.output import MARK

# Words in the header's comment, by which the reader restores the flags of a `Signal`.
SIMULATED_FLAG = "labctl:simulated"
AUTO_PHASED_FLAG = "labctl:auto_phased"


def format_pipe_comment(*, simulated: bool, auto_phased: bool) -> str:
    """Return the header's comment for data with these flags."""
    return " ".join([MARK, *[SIMULATED_FLAG] * simulated, *[AUTO_PHASED_FLAG] * auto_phased])


def make_pipe_data(
    values: NDArray,
    *,
    is_spectrum: bool,
    spectral_width_hz: float,
    mhz: float,
    carrier_ppm: float,
    isotope: str | None,
    comment: str,
    group_delay_points: float = 0.0,
) -> tuple[dict[str, Any], NDArray]:
    """Return `(dic, data)` for real or complex `values`, in one row or several, with the conventions of `Signal`.

    As in NMRPipe, the data have single precision, and a spectrum runs from high to low ppm.
    """
    from nmrglue.fileio import fileiobase, pipe

    point_count, is_complex = values.shape[-1], np.iscomplexobj(values)
    # Reversal moves the point that NMRPipe takes for the carrier by one step, if the count is even.
    step_hz = spectral_width_hz / point_count * (is_spectrum and point_count % 2 == 0)
    axes = fileiobase.create_blank_udic(values.ndim)
    axes[0].update(size=len(values), complex=False, encoding="magnitude", sw=1.0, obs=1.0, car=0.0, label="row")
    axes[values.ndim - 1].update(
        size=point_count,
        complex=is_complex,
        encoding="direct",
        sw=spectral_width_hz,
        obs=mhz,
        car=carrier_ppm * mhz - step_hz,
        label=isotope or "X",
        time=not is_spectrum,
        freq=is_spectrum,
    )
    dic = pipe.create_dic(axes, datetime.now())
    dic.update(FDCOMMENT=comment, FDDMXVAL=group_delay_points, FDDMXFLAG=float(group_delay_points > 0))
    return dic, np.ascontiguousarray(values[..., ::-1] if is_spectrum else values, "c8" if is_complex else "f4")

"""A real spectrum as JCAMP-DX 5.01, in the plain XYDATA form that every NMR program reads."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.output import MARK

_FULL_SCALE = 2**30  # Values are stored as 32-bit integers.
_LINE_VALUE_COUNT = 5  # With x, these stay within the standard's 80 characters.


def write_spectrum_jcamp(
    path: Path,
    ppm: NDArray,
    intensity: NDArray,
    *,
    title: str,
    mhz: float | None,
    isotope: str | None,
    simulated: bool,
    auto_phased: bool,
) -> None:
    """Write `intensity` at rising `ppm` to `path`, by falling shift. The axis is in Hz, or without `mhz` in ppm."""
    x, factor = ppm[::-1] * (mhz or 1), float(f"{np.abs(intensity).max() / _FULL_SCALE:.9e}") or 1.0
    integers = np.round(intensity[::-1] / factor).astype(np.int64)
    labels = {
        "TITLE": "".join(c if " " <= c <= "~" and c not in "#$" else "?" for c in title[-70:]),
        "JCAMP-DX": "5.01",
        "DATA TYPE": "NMR SPECTRUM",
        "DATA CLASS": "XYDATA",
        "ORIGIN": MARK,
        "OWNER": "unknown",
        ".OBSERVE FREQUENCY": mhz and f"{mhz:.12g}",
        ".OBSERVE NUCLEUS": isotope and f"^{isotope}",
        ".SHIFT REFERENCE": mhz and f"(INTERNAL, unknown, 1, {ppm[-1]:.12g})",
        "$LABCTL_SIMULATED": simulated and "yes",
        "$LABCTL_AUTO_PHASED": auto_phased and "yes",
        "XUNITS": "HZ" if mhz else "PPM",
        "YUNITS": "ARBITRARY UNITS",
        "XFACTOR": "1",
        "YFACTOR": f"{factor:.9e}",
        "FIRSTX": f"{x[0]:.12g}",
        "LASTX": f"{x[-1]:.12g}",
        "DELTAX": f"{(x[-1] - x[0]) / (len(x) - 1):.12g}",
        "FIRSTY": f"{intensity[-1]:.9e}",
        "MINY": f"{intensity.min():.9e}",
        "MAXY": f"{intensity.max():.9e}",
        "NPOINTS": str(len(x)),
        "XYDATA": "(X++(Y..Y))",
    }
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"##{label}= {value}\n" for label, value in labels.items() if value)
        for start in range(0, len(x), _LINE_VALUE_COUNT):
            file.write(f"{x[start]:.6f} {' '.join(map(str, integers[start : start + _LINE_VALUE_COUNT].tolist()))}\n")
        file.write("##END=\n")

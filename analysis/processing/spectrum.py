"""A processed spectrum, with its peaks and integrals."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from analysis import spectrum_csv
from analysis.errors import DataError
from analysis.output import FIGURE_SUFFIXES, save_figure, validate_output, write_output
from analysis.pipe_data import format_pipe_comment, make_pipe_data
from analysis.processing.baseline import estimate_baseline
from analysis.processing.decimation import decimate_trace
from analysis.processing.integrals import Integral, integrate_range
from analysis.processing.peaks import SpectrumPeak, pick_peaks
from analysis.signal import Processing
from analysis.spectrum_jcamp import write_spectrum_jcamp
from analysis.tables import format_html_table, make_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from analysis.figures.spectrum import SpectrumTrace

PhaseSource = Literal["file", "user", "automatic"]
DEFAULT_THRESHOLD = 0.01
_JCAMP_SUFFIXES = (".jdx", ".dx", ".jcamp")
_PIPE_SUFFIXES = (".ft1", ".ft", ".pipe")


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """One row of a signal, processed, in rising `ppm`. The complex `values` are summed over the scans."""

    source: str
    ppm: NDArray[np.float64]
    values: NDArray[np.complex128]
    mhz: float | None
    isotope: str | None
    scan_count: int | None
    row: int
    row_count: int
    processing: Processing
    phase_from: PhaseSource
    simulated: bool
    area_per_point: float  # Of a point of height 1, such that areas have the unit of `labctl fit`.
    resolution_points: float = 0.0  # The reciprocal of the acquisition time; 0 for a stored spectrum.
    phasing_failed: bool = False
    baseline_corrected: bool = False
    shift_ppm: float = 0.0  # What re-referencing has added to the axis.
    processing_notes: tuple[str, ...] = ()
    peaks: tuple[SpectrumPeak, ...] | None = None  # None unless they were requested.
    integrals: tuple[Integral, ...] | None = None

    @property
    def mean_values(self) -> NDArray[np.complex128]:
        """The complex values per scan, so that the exports of different scan counts compare."""
        return self.values / (self.scan_count or 1)

    @cached_property
    def intensity(self) -> NDArray[np.float64]:
        """The real part per scan, to which peak heights, areas and all exports refer."""
        return self.values.real / (self.scan_count or 1)

    @property
    def sign_is_arbitrary(self) -> bool:
        """Automatic phasing makes the tallest line positive, whatever its true sign."""
        return self.phase_from == "automatic"

    @property
    def tallest_ppm(self) -> float:
        return float(self.ppm[np.abs(self.values.real).argmax()])

    @property
    def notes(self) -> list[str]:
        """The caveats that the summary, the JSON and the figure show."""
        notes = {
            "simulated data": self.simulated,
            f"row {self.row + 1} of {self.row_count}": self.row_count > 1,
            **dict.fromkeys(self.processing_notes, True),
            "phased automatically, so the overall sign is arbitrary": self.sign_is_arbitrary,
            "automatic phasing has failed: lines remain out of phase; give --phase and --phase1": self.phasing_failed,
        }
        return [note for note, applies in notes.items() if applies]

    def find_peaks(
        self, threshold: float = DEFAULT_THRESHOLD, range_ppm: tuple[float, float] | None = None
    ) -> list[SpectrumPeak]:
        """Return the peaks in `range_ppm`, by falling ppm, that exceed the noise and `threshold` times the tallest."""
        if not 0 <= threshold <= 1:
            raise DataError(f"--threshold is {threshold:g}; expected a fraction of the tallest peak, from 0 to 1")
        low_ppm, high_ppm = sorted(range_ppm or (-np.inf, np.inf))
        peaks = [peak for peak in self._all_peaks if low_ppm <= peak.ppm <= high_ppm]
        min_height = threshold * max((abs(peak.height) for peak in peaks), default=0)
        return [peak for peak in peaks if abs(peak.height) >= min_height]

    def integrate(self, first_ppm: float, second_ppm: float) -> Integral:
        """Return the integral of `intensity` between two shifts, given in either order."""
        limits = sorted([first_ppm, second_ppm])
        margin_ppm = self.ppm[1] - self.ppm[0]
        if not self.ppm[0] - margin_ppm <= limits[0] < limits[1] <= self.ppm[-1] + margin_ppm:
            raise DataError(
                f"{self.source}: cannot integrate from {first_ppm:g} to {second_ppm:g} ppm; expected two different "
                f"shifts from {self.ppm[0]:.3f} to {self.ppm[-1]:.3f} ppm"
            )
        integral = integrate_range(
            self.ppm, self.intensity, self._baseline, (first_ppm, second_ppm), self.area_per_point
        )
        if self.baseline_corrected:  # The baseline has about as much noise as the range.
            integral = integral._replace(area_err=2**0.5 * integral.area_err)
        return integral._replace(problem="automatic phasing has failed") if self.phasing_failed else integral

    @cached_property
    def _all_peaks(self) -> list[SpectrumPeak]:
        return pick_peaks(self.ppm, self.intensity, self._baseline, self.mhz, self.resolution_points)

    @cached_property
    def _baseline(self) -> NDArray[np.float64]:
        if self.baseline_corrected:
            return np.zeros(len(self.ppm))
        return estimate_baseline(self.values) / (self.scan_count or 1)

    def __repr__(self) -> str:
        lines = [self.source, self._format_summary(), *self.notes]
        if self.peaks is not None:
            lines.append(
                f"{len(self.peaks)} peak(s)" + f"\n  {'ppm':>12}{'height':>13}{'width (Hz)':>12}" * bool(self.peaks)
            )
            lines += [
                f"{p.ppm:12.4f}{p.height:13.4g}" + (f"{p.width_hz:12.2f}" if p.width_hz else "") for p in self.peaks
            ]
        for row in self._list_integrals():
            relative = "" if row["relative"] is None else f", relative {row['relative']:.3f}"
            line = (
                "integral from {:g} to {:g} ppm: ".format(*row["range_ppm"])
                + f"{row['area']:.5g} ± {row['area_err']:.2g}"
            )
            lines.append(line + relative + (f"; problem: {row['problem']}" if row["problem"] else ""))
        return "\n  ".join(lines)

    def _repr_html_(self) -> str:
        tables = [
            format_html_table([{"spectrum": self._format_summary(), "notes": "; ".join(self.notes)}], self.source)
        ]
        tables += [format_html_table([peak._asdict() for peak in self.peaks], "Peaks")] if self.peaks else []
        tables += [format_html_table(self._list_integrals(), "Integrals")] if self.integrals else []
        return "".join(tables)

    def _format_summary(self) -> str:
        details = [self.isotope, self.mhz and f"{self.mhz:.4f} MHz", self.scan_count and f"{self.scan_count} scan(s)"]
        details += [f"{len(self.ppm)} points from {self.ppm[0]:.3f} to {self.ppm[-1]:.3f} ppm"]
        details += [f"tallest line at {self.tallest_ppm:.4f} ppm"]
        return ", ".join(str(detail) for detail in details if detail)

    def _list_integrals(self) -> list[dict[str, Any]]:
        """Return the integrals as JSON, each with its area `relative` to the first."""
        unit = self.integrals[0].area if self.integrals else 0
        return [
            integral._asdict()
            | {"range_ppm": list(integral.range_ppm), "relative": integral.area / unit if unit else None}
            for integral in self.integrals or ()
        ]

    def to_json(self) -> dict[str, Any]:
        """Describe the spectrum; its points are in `ppm` and `values`, and in the exports."""
        return {
            "path": self.source,
            "nucleus": self.isotope,
            "mhz": self.mhz,
            "scans": self.scan_count,
            "row": self.row + 1,
            "rows": self.row_count,
            "points": len(self.ppm),
            "range_ppm": [float(self.ppm[0]), float(self.ppm[-1])],
            "tallest_ppm": self.tallest_ppm,
            "broadening_hz": self.processing.broadening_hz,
            "phase0_deg": self.processing.phase0_deg,
            "phase1_deg": self.processing.phase1_deg,
            "phase_from": self.phase_from,
            "phasing_failed": self.phasing_failed,
            "sign_is_arbitrary": self.sign_is_arbitrary,
            "baseline_corrected": self.baseline_corrected,
            "simulated": self.simulated,
            "notes": self.notes,
            **({} if self.peaks is None else {"peaks": [peak._asdict() for peak in self.peaks]}),
            **({} if self.integrals is None else {"integrals": self._list_integrals()}),
        }

    def to_frame(self, table: Literal["points", "peaks", "integrals"] = "points") -> DataFrame:
        """Return a pandas frame of the points (ppm, real and imag, per scan), the peaks or the integrals."""
        if table == "peaks":
            peaks = self.find_peaks() if self.peaks is None else self.peaks
            return make_frame({name: [getattr(peak, name) for peak in peaks] for name in SpectrumPeak._fields})
        if table == "integrals":
            return make_frame(self._list_integrals())
        if table != "points":
            raise DataError(f"table is {table!r}; expected 'points', 'peaks' or 'integrals'")
        return make_frame({"ppm": self.ppm, "real": self.intensity, "imag": self.mean_values.imag})

    def to_nmrglue(self, *, real: bool = False) -> tuple[dict[str, Any], NDArray]:
        """Return nmrglue's NMRPipe `(dic, data)`, per scan and by falling ppm; complex, unless `real` is set."""
        if self.mhz is None:
            raise DataError(f"{self.source}: NMRPipe's format needs the spectrometer's frequency; give it with --mhz")
        point_count = len(self.ppm)
        return make_pipe_data(
            self.intensity if real else self.mean_values,
            is_spectrum=True,
            spectral_width_hz=float(self.ppm[-1] - self.ppm[0]) * self.mhz * point_count / (point_count - 1),
            mhz=self.mhz,
            carrier_ppm=float(self.ppm[point_count // 2]),
            isotope=self.isotope,
            comment=format_pipe_comment(simulated=self.simulated, auto_phased=self.sign_is_arbitrary),
        )

    def make_trace(self, max_point_count: int = 2**18) -> SpectrumTrace:
        """Return the real part for a figure, reduced to at most `max_point_count` points that keep every peak."""
        from analysis.figures.spectrum import SpectrumTrace

        label = "/".join(PurePath(self.source).parts[-2:]) + f", row {self.row + 1}" * (self.row_count > 1)
        notes = [note for note in self.notes if not note.startswith("row ")]
        return SpectrumTrace(label, *decimate_trace(self.ppm, self.intensity, max_point_count), self.isotope, notes)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the real part, with any peaks and integrals, into `ax` or else a new figure. Return the figure."""
        from analysis.figures.spectrum import plot_spectrum

        trace = self.make_trace()
        label = (
            trace.label + f" of {self.row_count}" * (self.row_count > 1) + (f", {self.mhz:.2f} MHz" if self.mhz else "")
        )
        rows = self._list_integrals()
        integrals = [(row["range_ppm"], f"{row['relative'] or 0:.2f}" + "?" * bool(row["problem"])) for row in rows]
        return plot_spectrum(trace._replace(label=label), [peak[:2] for peak in self.peaks or ()], integrals, ax)

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the spectrum as a table, JCAMP-DX, NMRPipe or a figure, by the suffix of `path`.

        A file that labctl did not write is replaced only with `force`.
        """
        path, flags = Path(path), {"simulated": self.simulated, "auto_phased": self.sign_is_arbitrary}
        validate_spectrum_output(path, force=force, inputs=[self.source])
        if (suffix := path.suffix.lower()) in FIGURE_SUFFIXES:
            save_figure(self.plot(), path, force=force)
            return
        with write_output(path, force=force, signature=spectrum_csv.SIGNATURE) as partial:
            if suffix == ".csv":
                spectrum_csv.write_spectrum_csv(partial, self.ppm, self.mean_values, **flags)
            elif suffix in _JCAMP_SUFFIXES:
                title = "/".join(PurePath(self.source).parts[-2:])
                write_spectrum_jcamp(
                    partial, self.ppm, self.intensity, title=title, mhz=self.mhz, isotope=self.isotope, **flags
                )
            else:
                from nmrglue.fileio import pipe

                pipe.write_single(str(partial), *self.to_nmrglue(real=True), overwrite=True)


def validate_spectrum_output(path: Path, *, force: bool, inputs: Iterable[str | Path]) -> None:
    """Raise DataError unless a spectrum can be saved at `path`. `force` and `inputs` are as in `write_output`."""
    if path.suffix.lower() not in (".csv", *_JCAMP_SUFFIXES, *_PIPE_SUFFIXES, *FIGURE_SUFFIXES):
        raise DataError(f"{path}: a spectrum is saved as .csv, .jdx (JCAMP-DX), .ft1 (NMRPipe), .png, .svg or .pdf")
    validate_output(path, force=force, signature=spectrum_csv.SIGNATURE, inputs=inputs)

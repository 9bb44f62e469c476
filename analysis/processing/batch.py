"""The spectra of many data sets, or of every row of a series."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from analysis.errors import DataError
from analysis.processing.pipeline import process_without_frequency, to_spectrum
from analysis.processing.spectrum import Spectrum
from analysis.readers import Unreadable, read_signal, read_signals
from analysis.readers.options import MissingFrequencyOfShifts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Layout = Literal["stack", "overlay"]

TRACE_POINT_COUNT = 8192  # Of each spectrum in a figure of several.


def read_spectra(
    paths: Iterable[str | Path] | str | Path,
    *,
    mhz: float | None = None,
    reverse: bool | None = None,
    all_rows: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
    **options: Any,
) -> Iterator[Spectrum | Unreadable]:
    """Yield the spectrum of every data set at or beneath `paths`, one at a time; a failure does not stop the rest.

    With `all_rows`, a series yields each row, at the phases of its strongest. The other keywords are those of
    `read_signals` and `to_spectrum`.
    """
    if all_rows and options.get("row") is not None:
        raise DataError("--row and --all-rows contradict each other; give one of them")
    for signal in read_signals(paths, mhz=mhz, reverse=reverse, progress=progress, warn=warn):
        try:
            process = to_spectrum
            if isinstance(signal, Unreadable):
                if not isinstance(signal.error, MissingFrequencyOfShifts) or options.get("broadening_hz"):
                    raise signal.error
                signal, process = read_signal(signal.source, mhz=1.0, reverse=reverse), process_without_frequency
            strongest = process(signal, **options)
            for row in range(strongest.row_count) if all_rows else [strongest.row]:
                row_options: dict[str, Any] = options | {"row": row, "like": strongest}
                yield strongest if row == strongest.row else process(signal, **row_options)
        except DataError as error:
            yield Unreadable(signal.source, error)


def plot_spectra(spectra: Iterable[Spectrum], layout: Layout = "stack", ax: Axes | None = None) -> Figure:
    """Draw `spectra` on one scale, in the `layout` "stack" or "overlay", into `ax` or a new figure."""
    from analysis.figures.spectrum import plot_traces

    traces = [spectrum.make_trace(TRACE_POINT_COUNT) for spectrum in spectra]
    if not traces or layout not in ("stack", "overlay"):
        raise DataError(
            f"cannot draw {len(traces)} spectra as {layout!r}; expected one or more, as 'stack' or 'overlay'"
        )
    return plot_traces(traces, layout, ax)

"""The fits of every signal beneath some paths, in blocks, so that memory stays flat and a bad file stops nothing."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from analysis.errors import DataError
from analysis.fitting.curves import Curve, CurveKind
from analysis.fitting.doublet import Doublet
from analysis.fitting.doublet_batch import fit_doublets
from analysis.fitting.doublet_fit import fit_doublet
from analysis.fitting.multiplet_fit import fit_multiplet
from analysis.fitting.named_multiplet import Multiplet
from analysis.fitting.patterns import parse_multiplicity
from analysis.fitting.reference import validate_reference
from analysis.fitting.result import Failure
from analysis.fitting.series import fit_series, stack_signals
from analysis.readers import Unreadable, read_signal, read_signals
from analysis.signal import Signal

type Entry = Doublet | Multiplet | Curve | Failure

BLOCK_POINT_COUNT = 2**18  # Rows are fitted together until they hold this many points.
MAX_BLOCK_ROW_COUNT = 64


class _Row(NamedTuple):
    signal: Signal
    number: int | None  # In a series, from 1.


def fit_files(
    paths: Iterable[str | Path] | str | Path,
    j_hz: float | None = None,
    *,
    near_ppm: float | Sequence[float] | None = None,
    range_ppm: Sequence[float] | None = None,
    multiplet: str | Sequence[str] | None = None,
    reference: str | Path | None = None,
    series: CurveKind | None = None,
    times_s: Sequence[float] | None = None,
    mhz: float | None = None,
    reverse: bool | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
) -> Iterator[Entry]:
    """Yield the doublet of about `j_hz`, or the `multiplet`, in each row of each data set, or each `series`' constant.

    Each of several `near_ppm` gives an entry of its own; `multiplet` is one pattern for all or one for each, and
    may lie in `range_ppm` instead. `times_s`
    replaces the files' delays or pulse lengths, and makes one series of all one-row data sets. `progress` and `warn`
    are as in `read_signals`. An unusable `reference` or combination of options raises DataError.
    """
    validate_options(
        j_hz,
        near_ppm=near_ppm,
        range_ppm=range_ppm,
        multiplet=multiplet,
        reference=reference,
        series=series,
        times_s=times_s,
    )
    shifts_ppm: list[float | None] = [*_list_values(near_ppm)] or [None]
    signals = read_signals(paths, mhz=mhz, reverse=reverse, progress=progress, warn=warn)
    if series:
        for signal in _assemble_series(signals, times_s):
            for ppm in [None] if isinstance(signal, Failure) else shifts_ppm:
                yield _catch_failure(partial(fit_series, kind=series, near_ppm=ppm, j_hz=j_hz), signal)
        return
    fitters: list[Callable[[Sequence[Signal]], Sequence[Entry]]]
    if reference and j_hz:
        thermal = read_signal(reference, mhz=mhz, reverse=reverse)
        for note in thermal.notes:
            warn(f"{thermal.source}: {note}")
        fitters = [
            partial(_fit_together, j_hz=j_hz, reference=_fit_reference_doublet(thermal, j_hz, ppm))
            for ppm in shifts_ppm
        ]
    elif j_hz:
        fitters = [partial(_fit_together, j_hz=j_hz, near_ppm=ppm) for ppm in shifts_ppm]
    else:
        names, region_ppm = _list_values(multiplet), (range_ppm[0], range_ppm[1]) if range_ppm else None
        fitters = [
            partial(_fit_each, partial(fit_multiplet, multiplicity=name, near_ppm=ppm, range_ppm=region_ppm))
            for name, ppm in zip(itertools.cycle(names), shifts_ppm)
        ]
    for block in _iterate_blocks(signals, MAX_BLOCK_ROW_COUNT if j_hz else 1):
        if isinstance(block, Failure):
            yield block
            continue
        results = [fitter([row.signal for row in block]) for fitter in fitters]
        for row, entries in zip(block, zip(*results, strict=True), strict=True):
            for entry in entries:
                yield replace(entry, row=row.number) if row.number and not isinstance(entry, Failure) else entry


def validate_options(
    j_hz: float | None,
    *,
    near_ppm: float | Sequence[float] | None,
    range_ppm: Sequence[float] | None,
    multiplet: str | Sequence[str] | None,
    reference: str | Path | None,
    series: str | None,
    times_s: Sequence[float] | None,
) -> None:
    """Raise DataError unless these options of `fit_files` describe one kind of fit, and all apply to it."""
    names, near_count = _list_values(multiplet), len(_list_values(near_ppm))
    checks = [
        (j_hz is None and not multiplet and not series, "give --j for a doublet, --multiplet or --series"),
        (j_hz is not None and not j_hz > 0, f"--j is {j_hz}, but must be above 0 Hz"),
        (
            multiplet and (series or j_hz is not None),
            "--multiplet finds the couplings itself, and takes no --j or --series",
        ),
        (reference and (series or multiplet), "--reference is for a doublet, with --j"),
        (times_s is not None and not series, "--times is for --series"),
        (range_ppm and (near_count or not multiplet), "--range is for --multiplet, in place of --near"),
        (
            1 < len(names) != near_count,
            f"--multiplet is given {len(names)} times; give it once, or once for each --near",
        ),
    ]
    if message := next((message for is_violated, message in checks if is_violated), None):
        raise DataError(message)
    for name in names:
        parse_multiplicity(name)


def _list_values(values: object) -> list[Any]:
    """Return an option that may be absent, one value or several as a list."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _fit_reference_doublet(signal: Signal, j_hz: float, near_ppm: float | None) -> Doublet:
    if len(signal.samples) > 1:
        raise DataError(f"{signal.source}: a reference is one spectrum, and this holds {len(signal.samples)} rows")
    thermal = fit_doublet(signal, j_hz, near_ppm=near_ppm)
    if problem := validate_reference(thermal.as_reference):
        raise DataError(f"{signal.source}: {problem}")
    return thermal


def _catch_failure(fit: Callable[[Signal], Entry], signal: Signal | Failure) -> Entry:
    try:
        return signal if isinstance(signal, Failure) else fit(signal)
    except DataError as error:
        return Failure(signal.source, str(error))


def _fit_each(fit: Callable[[Signal], Entry], signals: Sequence[Signal]) -> list[Entry]:
    return [_catch_failure(fit, signal) for signal in signals]


def _fit_together(signals: Sequence[Signal], **options: Any) -> Sequence[Entry]:
    try:
        return fit_doublets(signals, **options)
    except DataError:  # One signal's fault must not fail the others.
        return _fit_each(partial(fit_doublet, **options), signals)


def _iterate_blocks(signals: Iterable[Signal | Unreadable], max_row_count: int) -> Iterator[list[_Row] | Failure]:
    """Yield the rows of `signals` in blocks, and each unreadable data set in its place between them."""
    block: list[_Row] = []
    for signal in signals:
        if isinstance(signal, Unreadable):
            yield from [block] * bool(block)
            yield Failure(signal.source, str(signal.error))
            block = []
            continue
        row_count, point_count = signal.samples.shape
        for index in range(row_count):
            block.append(_Row(signal.get_row(index), index + 1) if row_count > 1 else _Row(signal, None))
            if len(block) >= min(max_row_count, BLOCK_POINT_COUNT / point_count):
                yield block
                block = []
    yield from [block] * bool(block)


def _assemble_series(
    signals: Iterable[Signal | Unreadable], times_s: Sequence[float] | None
) -> Iterator[Signal | Failure]:
    """Yield each multi-row signal with `times_s`, if given, and then all one-row signals as one series."""
    rows: list[Signal] = []
    for signal in signals:
        if isinstance(signal, Unreadable):
            yield Failure(signal.source, str(signal.error))
        elif len(signal.samples) == 1:
            rows.append(signal)
        elif times_s is not None and len(times_s) != len(signal.samples):
            message = f"holds {len(signal.samples)} rows, but --times has {len(times_s)} entries"
            yield Failure(signal.source, f"{signal.source}: {message}")
        else:
            yield signal if times_s is None else replace(signal, series_s=tuple(times_s))
    if rows:
        try:
            yield stack_signals(rows, times_s)
        except DataError as error:
            yield Failure(rows[0].source, str(error))

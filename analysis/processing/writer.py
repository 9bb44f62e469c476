"""The output files of a batch of spectra."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from analysis import spectrum_csv
from analysis.errors import DataError
from analysis.output import FIGURE_SUFFIXES, save_figure, write_output
from analysis.processing.batch import TRACE_POINT_COUNT, Layout
from analysis.processing.spectrum import Spectrum, validate_spectrum_output
from analysis.readers import Unreadable
from analysis.readers.discovery import find_data_sets
from analysis.spreadsheet import escape_formula

if TYPE_CHECKING:
    from analysis.figures.spectrum import SpectrumTrace


NAME_FIELD = "{name}"
_MAX_TRACE_COUNT = 1000


class SpectrumWriter(ExitStack):
    """Writes spectra, as they come, to each of `outputs`, and completes those files when its context ends.

    An output with {name} in its path gets a file for each spectrum. Otherwise a figure shows all spectra in `layout`,
    and a CSV file holds all of them. No output replaces a data set at or beneath `inputs`.
    """

    def __init__(
        self, outputs: Sequence[Path], inputs: Sequence[Path], *, layout: Layout = "stack", force: bool = False
    ) -> None:
        super().__init__()
        self.outputs, self.layout, self.force = list(dict.fromkeys(outputs)), layout, force
        self.written: list[Path] = []
        self._root = Path(os.path.commonpath([path.absolute() for path in inputs]))
        self._sources = {Path(found.source).resolve() for path in inputs for found in find_data_sets(path) if outputs}
        self._tables: dict[Path, BinaryIO] = {}
        self._traces: list[SpectrumTrace] = []
        self._names: set[str] = set()
        for path in self.outputs:
            self._validate_path(path)

    def write_all(self, results: Iterable[Spectrum | Unreadable]) -> Iterator[Spectrum | Unreadable]:
        """Yield each of `results` after writing it."""
        results = iter(results)
        first_two = list(islice(results, 2))
        for result in chain(first_two, results):
            if isinstance(result, Spectrum):
                self._write(result, is_only=len(first_two) == 1)
            yield result
        figure_paths = [path for path in self.outputs if self._traces and self._is_common_figure(path)]
        for path in figure_paths:
            from analysis.figures.spectrum import plot_traces

            save_figure(plot_traces(self._traces, self.layout), path, force=self.force)
            self.written.append(path)

    def _validate_path(self, path: Path) -> None:
        validate_spectrum_output(path, force=self.force, inputs=[path] if path.resolve() in self._sources else [])

    def _is_common_figure(self, path: Path) -> bool:
        return path.suffix.lower() in FIGURE_SUFFIXES and NAME_FIELD not in str(path)

    def _write(self, spectrum: Spectrum, *, is_only: bool) -> None:
        name = self._make_name(spectrum)
        for output in self.outputs:
            if is_only or NAME_FIELD in str(output):
                path = Path(str(output).replace(NAME_FIELD, name))
                self._validate_path(path)
                spectrum.save(path, force=self.force)
                self.written.append(path)
            elif output.suffix.lower() == ".csv":
                self._append_rows(output, spectrum)
            elif not self._is_common_figure(output):
                example = output.with_stem(NAME_FIELD)
                raise DataError(f"{output}: this format holds one spectrum; for a file each, give --out {example}")
        if not is_only and any(map(self._is_common_figure, self.outputs)):
            if len(self._traces) == _MAX_TRACE_COUNT:
                raise DataError(f"a figure shows at most {_MAX_TRACE_COUNT:,} spectra; name fewer data sets")
            self._traces.append(spectrum.make_trace(TRACE_POINT_COUNT))

    def _make_name(self, spectrum: Spectrum) -> str:
        """Return a unique file name from the part of the source that distinguishes it from the other inputs."""
        source = Path(spectrum.source).absolute()
        relative = source.relative_to(self._root) if self._root in source.parents else Path(source.name)
        stem = relative.with_suffix("") if re.fullmatch(r"\.[a-zA-Z]\w*", relative.suffix) else relative
        stem_text = re.sub(r"[^\w.+-]", "_", str(stem)) + f"_row{spectrum.row + 1}" * (spectrum.row_count > 1)
        names = (f"{stem_text}_{number}" if number > 1 else stem_text for number in count(1))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        return name

    def _append_rows(self, path: Path, spectrum: Spectrum) -> None:
        if path not in self._tables:
            partial = self.enter_context(write_output(path, force=self.force, signature=spectrum_csv.SIGNATURE))
            self._tables[path] = self.enter_context(partial.open("wb"))
            self._tables[path].write(b"ppm,real,imag,simulated,auto_phased,row,path\n")
            self.written.append(path)
        cells = ["", int(spectrum.simulated), int(spectrum.sign_is_arbitrary), spectrum.row + 1]
        csv.writer(ending := io.StringIO(), lineterminator="").writerow([*cells, escape_formula(spectrum.source)])
        rows = spectrum_csv.format_rows(spectrum.ppm, spectrum.mean_values, ending.getvalue().encode(errors="replace"))
        self._tables[path].writelines(rows)

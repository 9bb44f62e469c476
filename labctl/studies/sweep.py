"""The code common to all studies: running tasks locally or on a Dask cluster, and saving the table and the plot."""

from __future__ import annotations  # `Figure` is imported for type checkers only.

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib

from analysis.output import save_figure, validate_output, write_output
from labctl.errors import InputError
from labctl.memory.output import align_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Row = Mapping[str, Any]


def run_sweep[T](
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[T]:
    """Return `function(*task)` for each of `tasks`, in order.

    They run in `jobs` local processes (default: one for each core), or on the Dask cluster at the address `scheduler`.
    `progress` is called with (done, total). A task carries its own seed, so its result does not depend on where it
    runs.
    """
    results = []
    with _select_backend(jobs, scheduler):
        for result in joblib.Parallel(return_as="generator")(joblib.delayed(function)(*task) for task in tasks):
            results.append(result)
            if progress:
                progress(len(results), len(tasks))
    return results


@contextmanager
def _select_backend(jobs: int | None, scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        with joblib.parallel_config("loky", n_jobs=jobs or -1):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install labctl with its [cluster] extra") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}; give an address like tcp://HOST:8786") from error
    with client, joblib.parallel_config("dask", n_jobs=-1):
        yield


def validate_output_paths(directory: Path, name: str, force: bool = False) -> tuple[Path, Path]:
    """Return the paths of the table and the plot of study `name` in `directory`, or raise if they are in use.

    A table can take hours to compute, so only `force` replaces one.
    """
    table_path, plot_path = directory / f"{name}.csv", directory / f"{name}.png"
    if table_path.exists() and not force:
        raise InputError(f"{table_path} exists already; choose another directory with --out, or give --force")
    for path in table_path, plot_path:
        validate_output(path, force=force)
    return table_path, plot_path


@dataclass(frozen=True, repr=False)
class Study:
    """A finished sweep: rows of plain numbers under the same column names, and the function that draws them."""

    name: str
    settings: Mapping[str, Any]
    rows: Sequence[Row]
    draw: Callable[[Study], Figure]

    def plot(self) -> Figure:
        """Return the study's figure."""
        return self.draw(self)

    def to_json(self) -> dict[str, Any]:
        """Return the study's name, settings and rows."""
        return {"study": self.name, "settings": dict(self.settings), "rows": [dict(row) for row in self.rows]}

    def save(self, out: Path | str, force: bool = False) -> tuple[Path, Path]:
        """Write NAME.csv and NAME.png into the directory `out`, and return their paths. `force` replaces a table."""
        table_path, plot_path = validate_output_paths(Path(out), self.name, force)
        save_figure(self.plot(), plot_path, force=force, dpi=110)  # First, since only the table blocks a retry.
        with write_output(table_path, force=force) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(self.rows[0]))
            writer.writeheader()
            writer.writerows(self.rows)
        return table_path, plot_path

    def __repr__(self) -> str:
        names = list(self.rows[0])
        return align_columns([names, *([_format_cell(row[name]) for name in names] for row in self.rows)], str.rjust)


def _format_cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

"""What the results of `labctl fit` share: their label, tables and figures."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from analysis.tables import format_html_table, make_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from analysis.figures.fit import CurvePanel, SpectrumPanel


class FitResult(ABC):
    """A doublet, a multiplet or a curve."""

    source: str
    simulated: bool
    problem: str | None
    notes: tuple[str, ...]
    row: int | None

    @property
    def label(self) -> str:
        return self.source if self.row is None else f"{self.source} row {self.row}"

    @property
    @abstractmethod
    def summary(self) -> str:
        """The main numbers, in one line."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the fields that `labctl fit --json` prints."""

    @abstractmethod
    def make_panel(self) -> SpectrumPanel | CurvePanel:
        """Return the arrays that `plot` draws."""

    def list_rows(self) -> list[dict[str, Any]]:
        """Return the rows of the CSV table."""
        return [self.to_json()]

    def to_frame(self) -> DataFrame:
        """Return the rows of the CSV table as a pandas frame."""
        return make_frame(self.list_rows())

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the data and the fit into `ax`, or into a new figure with the residual beneath. Return the figure."""
        from analysis.figures.fit import draw_fit, plot_fits

        return plot_fits([self]) if ax is None else draw_fit(self, ax)

    def _repr_html_(self) -> str:
        return format_html_table(self.list_rows(), repr(self))


@dataclass(frozen=True, repr=False)
class Failure:
    """A data set that could not be read or fitted."""

    source: str
    error: str

    def to_json(self) -> dict[str, Any]:
        """Return the entry that `labctl fit --json` prints."""
        return {"path": self.source, "error": self.error}

    def list_rows(self) -> list[dict[str, Any]]:
        """Return the row of the CSV table."""
        return [self.to_json()]

    def __repr__(self) -> str:
        return self.error


def make_fit_frame(results: Iterable[FitResult | Failure]) -> DataFrame:
    """Return `results`, such as those of `fit_files`, as one pandas frame."""
    return make_frame([row for result in results for row in result.list_rows()])

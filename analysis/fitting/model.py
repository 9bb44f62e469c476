"""The multiplet model: Lorentzian lines whose positions and widths are linear in one parameter vector."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Complex, Indices, Real

# A multiplet's parameters, in order and all in Hz. Its couplings follow the width.
CENTER, WIDTH, FIRST_COUPLING = range(3)

type SpinCounts = tuple[int, ...]  # The number of equivalent spins behind each coupling: (1, 2) is a dt.
type AreaPatterns = tuple[tuple[float, ...], ...]


class Line(NamedTuple):
    """A singlet beside the targets."""

    hz: float
    width_hz: float


@lru_cache
def list_spin_projections(spin_counts: SpinCounts) -> Real:
    """Return each coupled group's total spin projection, as lines × couplings. The first coupling varies slowest.

    >>> (list_spin_projections((1, 1)) @ [10, 2]).tolist()
    [-6.0, -4.0, 4.0, 6.0]
    """
    return np.array(list(itertools.product(*(np.arange(count + 1) - count / 2 for count in spin_counts))))


def compute_line_offsets_hz(couplings_hz: Sequence[float] | Real) -> Real:
    """Return the offsets of a multiplet's lines from its centre, for the signed `couplings_hz` to single spins."""
    return list_spin_projections((1,) * len(couplings_hz)) @ np.asarray(couplings_hz, float)


@dataclass(frozen=True, eq=False)
class MultipletModel:
    """The layout of a fit: the target multiplets, then neighbouring singlets. Areas are complex."""

    targets: tuple[SpinCounts, ...]
    neighbor_count: int = 0
    area_patterns: AreaPatterns | None = None  # The targets' areas are a combination of these. If None, all are free.

    @cached_property
    def area_basis(self) -> Real | None:
        """`area_patterns` and one row for each neighbour, as patterns × lines."""
        if self.area_patterns is None:
            return None
        return make_block_diagonal([np.array(self.area_patterns), np.eye(self.neighbor_count)])

    @cached_property
    def parameter_slices(self) -> list[slice]:
        """The parameters of each target, then of each neighbour."""
        return _make_slices([FIRST_COUPLING + len(counts) for counts in self._multiplets])

    @cached_property
    def line_slices(self) -> list[slice]:
        """The lines of each target, then of each neighbour."""
        return _make_slices([len(list_spin_projections(counts)) for counts in self._multiplets])

    @cached_property
    def target_line_count(self) -> int:
        return self.line_slices[self.target_count - 1].stop

    @cached_property
    def target_parameter_count(self) -> int:
        return self.parameter_slices[self.target_count - 1].stop

    @property
    def target_count(self) -> int:
        return len(self.targets)

    @cached_property
    def roles(self) -> Indices:
        """CENTER, WIDTH or FIRST_COUPLING, which stands for any coupling, for each parameter."""
        return np.array(
            [role for counts in self._multiplets for role in (CENTER, WIDTH, *[FIRST_COUPLING] * len(counts))]
        )

    @cached_property
    def width_indices(self) -> Indices:
        """For each parameter, the index of its multiplet's width."""
        return np.array([part.start + WIDTH for part in self.parameter_slices for _ in range(part.start, part.stop)])

    @cached_property
    def pole_matrix(self) -> Complex:
        """The derivative of each line's pole, 2πif − πw, by each parameter, as parameters × lines."""
        matrix = np.zeros((self.parameter_slices[-1].stop, self.line_slices[-1].stop), complex)
        for counts, rows, lines in zip(self._multiplets, self.parameter_slices, self.line_slices, strict=True):
            block = matrix[rows, lines]
            block[CENTER], block[WIDTH], block[FIRST_COUPLING:] = 2j, -1, 2j * list_spin_projections(counts).T
        return np.pi * matrix

    def with_neighbors(self, neighbor_count: int) -> MultipletModel:
        return get_model(self.targets, neighbor_count, self.area_patterns)

    def compute_poles(self, parameters: Real) -> Complex:
        return parameters @ self.pole_matrix

    def compute_lines_hz(self, parameters: Real) -> Real:
        """Return each line's offset from the carrier."""
        return self.compute_poles(parameters).imag / (2 * np.pi)

    def compute_widths_hz(self, parameters: Real) -> Real:
        """Return each line's full width at half height."""
        return self.compute_poles(parameters).real / -np.pi

    @property
    def _multiplets(self) -> tuple[SpinCounts, ...]:
        return self.targets + ((),) * self.neighbor_count


@lru_cache(maxsize=256)
def get_model(
    targets: tuple[SpinCounts, ...], neighbor_count: int = 0, area_patterns: AreaPatterns | None = None
) -> MultipletModel:
    """Return the one model with this layout, so that its matrices are computed once."""
    return MultipletModel(targets, neighbor_count, area_patterns)


def make_block_diagonal(blocks: Sequence[Real]) -> Real:
    """Return the matrix with `blocks` on its diagonal. scipy.linalg has this, but is slow to import."""
    rows, columns = (_make_slices([block.shape[axis] for block in blocks]) for axis in (0, 1))
    matrix = np.zeros((rows[-1].stop, columns[-1].stop))
    for block, row_slice, column_slice in zip(blocks, rows, columns, strict=True):
        matrix[row_slice, column_slice] = block
    return matrix


def _make_slices(lengths: list[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(lengths, initial=0))))

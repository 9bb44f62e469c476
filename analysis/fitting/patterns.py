"""The names of first-order multiplets, and their lines' relative areas."""

import itertools
import math
from functools import lru_cache

import numpy as np

from analysis.errors import DataError
from analysis.fitting.fid import Real
from analysis.fitting.model import SpinCounts, list_spin_projections

SPIN_COUNTS = {"d": 1, "t": 2, "q": 3, "p": 4}
_NAMED_PATTERNS: dict[str, SpinCounts] = {"s": (), "quint": (4,), "sext": (5,), "sept": (6,)}
MAX_COUPLING_COUNT = 4
MAX_LINE_COUNT = 32

# What `auto` chooses from. The order of a pattern's couplings follows from their fitted sizes.
AUTO_PATTERNS: tuple[SpinCounts, ...] = (
    *((), (1,), (2,), (3,), (4,), (5,), (6,)),
    *((1, 1), (1, 2), (1, 3), (2, 2), (1, 1, 1)),
)


def parse_multiplicity(name: str) -> SpinCounts | None:
    """Return the number of equivalent spins behind each coupling of the multiplicity `name`, or None for "auto".

    >>> parse_multiplicity("dt")
    (1, 2)
    """
    key = name.strip().lower()
    if key == "auto" or key in _NAMED_PATTERNS:
        return _NAMED_PATTERNS.get(key)
    counts = tuple(SPIN_COUNTS.get(letter, 0) for letter in key)
    if not (
        0 < len(counts) <= MAX_COUPLING_COUNT and all(counts) and math.prod(n + 1 for n in counts) <= MAX_LINE_COUNT
    ):
        raise DataError(
            f"--multiplet {name!r} is not a multiplicity; expected auto, {', '.join(_NAMED_PATTERNS)}, or up to "
            f"{MAX_COUPLING_COUNT} of the letters d, t, q and p with at most {MAX_LINE_COUNT} lines, such as dd or dt"
        )
    return counts


def format_multiplicity(spin_counts: SpinCounts) -> str:
    """Return the name of `spin_counts`, with one letter for each coupling.

    >>> format_multiplicity((2, 1)), format_multiplicity(())
    ('td', 's')
    """
    names = {counts: name for name, counts in _NAMED_PATTERNS.items()}
    letters = {count: letter for letter, count in SPIN_COUNTS.items()}
    return names[spin_counts] if spin_counts in names else "".join(letters[count] for count in spin_counts)


@lru_cache
def compute_line_weights(spin_counts: SpinCounts) -> Real:
    """Return each line's fraction of the multiplet's area, from Pascal's triangle."""
    rows = [[math.comb(count, k) / 2**count for k in range(count + 1)] for count in spin_counts]
    return np.array([math.prod(weights) for weights in itertools.product(*rows)], float)


def compute_roof_patterns(spin_counts: SpinCounts) -> Real:
    """Return couplings × lines: the change of the areas for a roof of 1, which doubles a doublet's upper line."""
    return 2 * list_spin_projections(spin_counts).T * compute_line_weights(spin_counts)

"""Spin systems for benchmarks and tests, and their equation of motion built independently in QuTiP."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import qutip
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import expm

from labctl.simulation.states import Complex
from labctl.spin_system import ISOTOPES, Spin, SpinSystem

SERIES_ORDER = 18  # Short intervals, with a norm of at most 2, are summed as a series.


def make_system(
    isotopes: Sequence[str], couplings_hz: ArrayLike, t1_s: ArrayLike = np.inf, t2_s: ArrayLike = np.inf
) -> SpinSystem:
    """Return a spin of each of `isotopes`. `couplings_hz` lists the pairs in the order of `combinations`."""
    count = len(isotopes)
    rows = zip(isotopes, np.broadcast_to(t1_s, count).tolist(), np.broadcast_to(t2_s, count).tolist(), strict=True)
    spins = tuple(Spin(f"S{index}", ISOTOPES[name], None, t1, t2) for index, (name, t1, t2) in enumerate(rows))
    matrix = np.zeros((count, count))
    matrix[np.triu_indices(count, 1)] = couplings_hz
    return SpinSystem(spins, tuple(map(tuple, (matrix + matrix.T).tolist())))


FORMATE = make_system(["1H", "13C"], [195], (1.6, 2.7), (0.13, 0.06))
IDEAL_FORMATE = make_system(["1H", "13C"], [195])
# Each with its offsets in Hz. The like spins are iodotrifluoroethylene at 200 MHz and crotonic acid at 400 MHz.
REGISTERS = {
    "two unlike": (FORMATE, (12.0, -30.0)),
    "three like": (make_system(["19F"] * 3, [69.86, 47.65, -128.1], 5, 0.8), (5837.6, 1092.2, -5837.6)),
    "three strongly coupled": (make_system(["1H"] * 3, [17.4, 10.5, 1.5], (0.5, 1, 2), 0.1), (20.0, -15.0, 3.0)),
    "three unlike": (make_system(["1H", "19F", "13C"], [47.6, 160.7, -194.4], 3, (1.2, 1.3, 0.05)), (5.0, 0.0, -9.0)),
    "four like": (
        make_system(["13C"] * 4, [72.27, 1.16, 7.04, 69.68, 1.44, 41.66], (8, 5, 5, 5), (0.84, 0.92, 0.66, 0.79)),
        (7528.3, 3102.8, 5315.6, -7528.3),
    ),
    "four mixed": (
        make_system(["13C", "19F", "19F", "19F"], [-297.71, -275.59, 39.17, 64.745, 51.517, -128.35], 1, 0.1),
        (10.0, 5837.6, 1054.5, -5837.6),
    ),
}


class QutipModel:
    """`static` is the Hamiltonian without rf, in rad/s. `drives` holds 1 Hz of x and of y on each channel."""

    def __init__(self, system: SpinSystem, offsets_hz: Sequence[float]) -> None:
        spins, indices = system.spins, range(len(system.spins))
        x, y, z = ([qutip.expand_operator(axis, [2] * len(spins), i) for i in indices] for axis in qutip.jmat(0.5))
        static_hz = -sum(offset_hz * operator for offset_hz, operator in zip(offsets_hz, z, strict=True))
        for i, k in combinations(indices, 2):
            is_like = spins[i].isotope == spins[k].isotope
            static_hz += system.couplings_hz[i][k] * (z[i] * z[k] + is_like * (x[i] * x[k] + y[i] * y[k]))
        self.static = 2 * np.pi * static_hz
        self.drives = [
            2 * np.pi * sum(axis[i] for i in indices if spins[i].isotope == isotope)
            for isotope in system.isotopes
            for axis in (x, y)
        ]
        self.jumps = [
            axis[i] * np.sqrt(rate)
            for i, spin in enumerate(spins)
            for axis, rate in ((x, 1 / spin.t1_s), (y, 1 / spin.t1_s), (z, 2 / spin.t2_s - 1 / spin.t1_s))
        ]
        self.deviation = sum(abs(spin.isotope.relative_gamma) * z[i] for i, spin in enumerate(spins)).full()

    def evolve_state(
        self, state: Complex, durations_s: ArrayLike, fields_hz: ArrayLike, is_polarized: bool = True
    ) -> Complex:
        """Apply the exponential of QuTiP's Liouvillian for each interval. `fields_hz` is intervals × channels."""
        free = qutip.liouvillian(self.static, self.jumps).full()
        if is_polarized:
            relaxation = qutip.liouvillian(None, self.jumps).full()
            free -= np.outer(relaxation @ self.deviation.ravel("F"), np.eye(len(state)).ravel())
        generators = np.array([free, *(qutip.liouvillian(drive).full() for drive in self.drives)])
        stacked, norms = sparse.csr_array(np.concatenate(generators)), np.abs(generators).sum(axis=2).max(axis=1)
        weights = np.insert(np.array(fields_hz, complex).view(float), 0, 1, axis=1) * np.reshape(durations_s, (-1, 1))
        vector = state.ravel("F")
        for row in weights:
            if np.abs(row) @ norms > 2:
                vector = expm(np.tensordot(row, generators, 1)) @ vector
                continue
            term = vector
            for power in range(1, SERIES_ORDER + 1):
                term = row / power @ (stacked @ term).reshape(len(row), -1)
                vector = vector + term
        return vector.reshape(state.shape, order="F")

"""FIDs of given populations, from a diagonalised Hamiltonian, without the product's simulator or its lines."""

from functools import reduce
from itertools import combinations

import numpy as np
import tomli_w

from tests.analysis.readers.synthetic import write_bruker_data_set

RELATIVE_GAMMAS = {"1H": 1.0, "13C": 0.25145, "19F": 0.94094, "31P": 0.40481}
FORMATE = {"name": "formate", "j_hz": 195.0, "1H": {"ppm": 8.4}, "13C": {"ppm": 171.0}}


def make_populations(spin_count, weights):
    """Return populations with `weights` by basis state, and the rest spread evenly over all states."""
    populations = np.full(2**spin_count, (1 - sum(weights.values())) / 2**spin_count)
    populations[list(weights)] += list(weights.values())
    return populations


class SyntheticSpectrometer:
    def __init__(self, directory, sample, *, proton_mhz=100.0, width_hz=1.0, noise=0.01, dead_time_s=0.0, seed=0):
        self.directory, self.sample, self.rng = directory, sample, np.random.default_rng(seed)
        self.width_hz, self.noise, self.dead_time_s = width_hz, noise, dead_time_s
        self.labels = [key for key in sample if key not in ("name", "j_hz", "spins")]
        self.isotopes = [sample[label].get("isotope", label) for label in self.labels]
        self.mhz = {isotope: proton_mhz * RELATIVE_GAMMAS[isotope] for isotope in self.isotopes}
        shifts_ppm, isotopes = np.array([sample[label]["ppm"] for label in self.labels]), np.array(self.isotopes)
        self.carriers_ppm = {isotope: shifts_ppm[isotopes == isotope].mean() for isotope in self.isotopes}
        self.offsets_hz = [
            (ppm - self.carriers_ppm[i]) * self.mhz[i] for ppm, i in zip(shifts_ppm, isotopes, strict=True)
        ]
        self.phases = {isotope: self.rng.uniform(0, 2 * np.pi) for isotope in self.mhz}
        self.data_set_count = 0

    def make_operator(self, matrix, index):
        return reduce(np.kron, [matrix if other == index else np.eye(2) for other in range(len(self.labels))])

    def compute_lines(self, isotope, deviations):
        """Return each transition's frequency above the carrier, and its amplitude after a small flip angle."""
        paulis = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
        spins = [[self.make_operator(pauli, index) for pauli in paulis] for index in range(len(self.labels))]
        hamiltonian = -sum(offset_hz * spin[2] for offset_hz, spin in zip(self.offsets_hz, spins, strict=True))
        for i, k in combinations(range(len(spins)), 2):
            j_hz = self.sample["j_hz"]
            j_hz = j_hz.get(f"{self.labels[i]}-{self.labels[k]}", 0) if isinstance(j_hz, dict) else j_hz
            axes = range(3) if self.isotopes[i] == self.isotopes[k] else [2]
            hamiltonian = hamiltonian + j_hz * sum(spins[i][axis] @ spins[k][axis] for axis in axes)
        # A different Zeeman energy for each isotope keeps degenerate levels from mixing.
        zeeman = sum(1e6 * RELATIVE_GAMMAS[name] * spin[2] for name, spin in zip(self.isotopes, spins, strict=True))
        _, vectors = np.linalg.eigh(hamiltonian + zeeman)
        vectors = vectors[:, np.abs(vectors).argmax(axis=1)]
        energies_hz = np.diag(vectors.conj().T @ hamiltonian @ vectors).real
        raising = sum(
            spin[0] + 1j * spin[1] for name, spin in zip(self.isotopes, spins, strict=True) if name == isotope
        )
        strengths = np.abs(vectors.conj().T @ raising @ vectors) ** 2
        lower, upper = np.nonzero(strengths > 1e-3)
        return energies_hz[upper] - energies_hz[lower], strengths[lower, upper] * (
            deviations[lower] - deviations[upper]
        )

    def acquire_state(self, populations=None, *, isotopes=None, factor=1.0, shift_hz=0.0):
        """Write one data set for each isotope, and return the paths by spin label. None means thermal equilibrium."""
        gammas = [RELATIVE_GAMMAS[isotope] for isotope in self.isotopes]
        thermal = sum(gamma * self.make_operator(np.diag([0.5, -0.5]), i).diagonal() for i, gamma in enumerate(gammas))
        deviations = (
            thermal if populations is None else 0.9 * thermal[0] / (1 - 1 / len(thermal)) * np.array(populations)
        )
        paths = {}
        for isotope in isotopes or self.mhz:
            frequencies_hz, amplitudes = self.compute_lines(isotope, deviations)
            spectral_width_hz = max(1000.0, round(2.6 * np.abs(frequencies_hz).max(), -2))
            times_s = np.arange(int(spectral_width_hz * 1.5 / self.width_hz)) / spectral_width_hz + self.dead_time_s
            poles = 2j * np.pi * (frequencies_hz + shift_hz) - np.pi * self.width_hz
            fid = np.exp(np.outer(times_s, poles) + 1j * self.phases[isotope]) @ amplitudes * factor
            fid += self.rng.normal(0, self.noise, 2 * len(fid)).view(complex)
            self.data_set_count += 1
            name = str(self.data_set_count)
            mhz, carrier_hz = self.mhz[isotope], self.carriers_ppm[isotope] * self.mhz[isotope]
            acqus = {"SW_h": spectral_width_hz, "BF1": mhz, "SFO1": mhz + carrier_hz / 1e6, "O1": carrier_hz}
            write_bruker_data_set(self.directory / name, 1e5 * fid, NUC1=f"<{isotope}>", GRPDLY=0, **acqus)
            paths |= {label: name for label, one in zip(self.labels, self.isotopes, strict=True) if one == isotope}
        return paths

    def write_measurements(self, cases, **keys):
        """Write the measurements file of `cases`, with a thermal and a pseudo-pure reference, and return its path."""
        table = {"sample": self.sample, "case": cases} | keys
        table.setdefault("reference", self.acquire_state())
        table.setdefault("ground", self.acquire_state(make_populations(len(self.labels), {0: 1})))
        path = self.directory / "measurements.toml"
        path.write_text(tomli_w.dumps(table))
        return path

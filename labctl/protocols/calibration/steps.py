"""The steps of a calibration, which follow from the sample's spins and couplings."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from labctl.settings.sample import Sample
from labctl.spin_system import ISOTOPES

Kind = Literal["search", "reference", "pulse", "phase", "transfer", "signs", "offset", "t1", "weak", "t2"]

# In the order of acquisition. A step's evaluation may use the results before it.
TITLES: dict[Kind, str] = {
    "search": "receiver sign",
    "reference": "carrier",
    "pulse": "90° pulse",
    "phase": "phase sign",
    "transfer": "transfer",
    "signs": "coupling signs",
    "offset": "phase at ramp power",
    "t1": "T1",
    "weak": "field at ramp power",
    "t2": "T2",
}
SPIN_KINDS: tuple[Kind, ...] = ("reference", "t1", "t2")  # The other kinds measure a channel.
CURVE_KINDS: tuple[Kind, ...] = ("pulse", "t1", "weak", "t2")
MIN_RELAY_GAMMA_RATIO = 2  # From here on, the gain in sensitivity outweighs a relay's longer phase cycles.


@dataclass(frozen=True)
class Step:
    """One measurement. It drives the spin `label` and records the spin `observed`, with the carriers on both."""

    kind: Kind
    label: str
    observed: str
    name: str  # For files and tables.
    title: str

    @property
    def is_relayed(self) -> bool:
        return self.observed != self.label


def list_steps(sample: Sample) -> list[Step]:
    """Return the steps that calibrate `sample`, in order.

    >>> from labctl.settings.sample import BUILT_IN
    >>> [step.name for step in list_steps(BUILT_IN["formate"]) if step.is_relayed]
    ['pulse_13c', 'transfer_13c', 't1_13c', 'weak_13c', 't2_13c']
    """
    steps = []
    for kind, title in TITLES.items():
        for label, observed in _list_spin_pairs(sample, kind):
            subject = label if kind in SPIN_KINDS else sample[label].isotope
            tag = sample.get_file_tag(label) if kind in SPIN_KINDS else subject.lower()
            suffix = f" to {observed}" if kind == "transfer" else ""
            steps.append(Step(kind, label, observed, f"{kind}_{tag}", f"{subject} {title}{suffix}"))
    return steps


def get_central_spin(sample: Sample, isotope: str) -> str:
    """Return the label of the spin of `isotope` nearest to the centre of its shifts, on which a channel is measured."""
    center_ppm = sample.get_center_ppm(isotope) or 0
    return min(sample.get_labels(isotope), key=lambda label: abs((sample[label].ppm or 0) - center_ppm))


def list_coupled_spins(sample: Sample, label: str) -> list[str]:
    """Return the labels of the spins that split the lines of the spin `label`, in the neurons' order."""
    return [other for other in sample.labels if sample.get_coupling_hz(label, other)]


def list_coupled_pairs(sample: Sample) -> list[tuple[str, str]]:
    """Return the labels of each pair of spins that has a coupling, in the neurons' order."""
    return [pair for pair in combinations(sample.labels, 2) if sample.get_coupling_hz(*pair)]


def get_relative_gamma(sample: Sample, label: str) -> float:
    """Return the magnitude of the gyromagnetic ratio of the spin `label`, over that of 1H."""
    return abs(ISOTOPES[sample[label].isotope].relative_gamma)


def _get_most_sensitive_isotope(sample: Sample) -> str:
    return max(sample.isotopes, key=lambda isotope: abs(ISOTOPES[isotope].relative_gamma))


def _list_spin_pairs(sample: Sample, kind: Kind) -> list[tuple[str, str]]:
    """Return the driven and the observed spin of each step of `kind`."""
    if kind == "transfer":
        return _list_channel_links(sample)
    if kind == "signs":
        label = get_central_spin(sample, _get_most_sensitive_isotope(sample))
        return [(label, label)] if len(sample.labels) > 2 else []
    labels = sample.labels if kind in SPIN_KINDS else [get_central_spin(sample, name) for name in sample.isotopes]
    return [(label, select_observed_spin(sample, label) if kind in CURVE_KINDS else label) for label in labels]


def select_observed_spin(sample: Sample, label: str) -> str:
    """Return the spin on which a curve of `label` is recorded. A relay needs one coupling and selective hard pulses."""
    coupled, *others = list_coupled_spins(sample, label)
    is_isolated = not others and all(len(sample.get_labels(sample[spin].isotope)) == 1 for spin in (label, coupled))
    gamma_ratio = get_relative_gamma(sample, coupled) / get_relative_gamma(sample, label)
    return coupled if is_isolated and gamma_ratio > MIN_RELAY_GAMMA_RATIO else label


def _list_channel_links(sample: Sample) -> list[tuple[str, str]]:
    """Return the strongest couplings that connect all channels to the most sensitive one, as (new, connected) spins."""
    links: list[tuple[str, str]] = []
    connected = {_get_most_sensitive_isotope(sample)}
    while pairs := [
        (label, other)
        for label in sample.labels
        for other in list_coupled_spins(sample, label)
        if sample[label].isotope not in connected and sample[other].isotope in connected
    ]:
        links.append(max(pairs, key=lambda pair: abs(sample.get_coupling_hz(*pair))))
        connected.add(sample[links[-1][0]].isotope)
    return links

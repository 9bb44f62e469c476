"""The sample file: a molecule's spins, their shifts and relaxation times, and their couplings."""

from collections.abc import Mapping
from itertools import combinations, permutations
from math import inf
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from labctl.errors import InputError
from labctl.settings.base import Name, Settings, describe_unknown_key, find_key
from labctl.settings.tables import SpinTable
from labctl.spin_system import ISOTOPES, MAX_SPIN_COUNT, Spin, SpinSystem
from pulseprograms.spin_pair import SpinPair

MAX_LABEL_LENGTH = 32
MIN_COUPLING_HZ, MAX_COUPLING_HZ = 1, 2000  # The minimum is for each spin's strongest coupling.
# Spin labels share tables with these keys, in sample, experiment and measurements files.
RESERVED_LABELS = ("default", "w", "cue", "cued", "program", "confirmed", "tomography", "frame_deg", "phase_deg")


def _normalize_isotope(name: str) -> str:
    if isotope := find_key(name, ISOTOPES):
        return isotope
    raise ValueError(f"{name[:40]!r} is not a supported isotope; expected one of {', '.join(ISOTOPES)}")


class Resonance(Settings):
    """One spin's table."""

    isotope: Annotated[str, AfterValidator(_normalize_isotope)]
    ppm: float | None = Field(None, ge=-1000, le=1000)  # Only differences are exact, since referencing varies.
    t1_s: float | None = Field(None, ge=1e-3, le=1000)
    t2_s: float | None = Field(None, ge=1e-3, le=1000)

    @model_validator(mode="after")
    def _check_relaxation_times(self) -> Self:
        if self.t1_s and self.t2_s and self.t2_s > 2 * self.t1_s:
            raise ValueError(f"t2_s = {self.t2_s:g} exceeds twice t1_s = {self.t1_s:g}; both are in seconds")
        return self


class Sample(SpinTable[Resonance]):
    """A molecule. After validation `spins` holds the neurons' order, and `j_hz` is one number if there are two."""

    name: Name
    spins: tuple[str, ...] = ()
    j_hz: float | dict[str, float]

    def __hash__(self) -> int:
        return hash((self.name, self.spins))

    @property
    def labels(self) -> tuple[str, ...]:
        """The spins' labels in the neurons' order."""
        return self.spins

    @property
    def isotopes(self) -> tuple[str, ...]:
        """The names of the distinct isotopes, in the order of their first spins."""
        return tuple(dict.fromkeys(self[label].isotope for label in self.labels))

    @property
    def spin_system(self) -> SpinSystem:
        """The spins and couplings. A relaxation time that is not given is infinite."""
        spins = tuple(
            Spin(label, ISOTOPES[spin.isotope], spin.ppm, spin.t1_s or inf, spin.t2_s or inf)
            for label, spin in self.items()
        )
        rows = (tuple(self.get_coupling_hz(first, second) for second in self.labels) for first in self.labels)
        return SpinSystem(spins, tuple(rows))

    @property
    def is_unlike_pair(self) -> bool:
        return len(self.labels) == len(self.isotopes) == 2

    def get_spin_pair(self, purpose: str = "this experiment") -> SpinPair:
        """Return the two unlike spins, or raise `InputError` that says that `purpose` needs such a sample."""
        if not self.is_unlike_pair:
            raise InputError(
                f"sample {self.name!r}: {purpose} needs two spins of different isotopes, but the sample has "
                f"{len(self.labels)} spins of {' and '.join(self.isotopes)}"
            )
        first, second = self.isotopes
        gammas = ISOTOPES[first].relative_gamma, ISOTOPES[second].relative_gamma
        return SpinPair((first, second), gammas, self.get_coupling_hz(*self.labels))

    def get_coupling_hz(self, first: str, second: str) -> float:
        """Return the signed J between the spins labelled `first` and `second`."""
        if first == second:
            return 0.0
        if not isinstance(self.j_hz, dict):
            return self.j_hz
        return self.j_hz.get("-".join(sorted((first, second), key=self.labels.index)), 0.0)

    def get_labels(self, isotope: str) -> tuple[str, ...]:
        """Return the labels of the spins of `isotope`, in the neurons' order."""
        return tuple(label for label in self.labels if self[label].isotope == isotope)

    def get_center_ppm(self, isotope: str) -> float | None:
        """Return the midpoint of the shifts of `isotope`, where its carrier belongs, or None if it has no shift."""
        shifts_ppm = [ppm for label in self.get_labels(isotope) if (ppm := self[label].ppm) is not None]
        return (min(shifts_ppm) + max(shifts_ppm)) / 2 if shifts_ppm else None

    def get_file_tag(self, label: str) -> str:
        """Return a name for the spin `label` that is safe in paths and programs: "1h", or "19f2" among like spins."""
        isotope = self[label].isotope
        like_labels = self.get_labels(isotope)
        return isotope.lower() + (str(like_labels.index(label) + 1) if len(like_labels) > 1 else "")

    def require_relaxation_times(self, purpose: str) -> None:
        """Raise `InputError`, which says that `purpose` needs them, unless every spin has `t1_s` and `t2_s`."""
        if labels := [label for label, spin in self.items() if not (spin.t1_s and spin.t2_s)]:
            raise InputError(
                f"sample {self.name!r}: {purpose} needs t1_s and t2_s of {', '.join(labels)}, which depend on the "
                "preparation of the sample. Give them in a sample file, or measure them with labctl calibrate"
            )

    @classmethod
    def _normalize_extra_key(cls, key: str, value: Any) -> str:
        has_isotope = isinstance(value, Resonance) or (isinstance(value, Mapping) and find_key("isotope", value))
        if not (has_isotope or find_key(key, ISOTOPES)):
            hint = '. A spin with a label of your own needs its isotope, as in isotope = "19F"'
            message = describe_unknown_key(key, [*cls.get_field_keys(), *ISOTOPES], value)
            raise ValueError(message + hint * isinstance(value, Mapping))
        if not (key.isprintable() and 0 < len(key.strip()) <= MAX_LABEL_LENGTH) or find_key(key, RESERVED_LABELS):
            raise ValueError(
                f"{key[:40]!r} can't label a spin; expected 1 to {MAX_LABEL_LENGTH} printable characters, and none of "
                f"the keys {', '.join(RESERVED_LABELS)}"
            )
        return super()._normalize_extra_key(key, value)

    @classmethod
    def _fill_defaults(cls, table: dict[str, Any]) -> dict[str, Any]:
        labels = table.keys() - cls.get_field_keys()
        if not 2 <= len(labels) <= MAX_SPIN_COUNT:
            raise ValueError(
                f"the sample has {len(labels)} spin tables, such as [1H]; expected 2 to {MAX_SPIN_COUNT}"
                + ", since a simulation's memory and time grow at least fourfold with each spin" * (len(labels) > 2)
            )
        return table | {
            label: {"isotope": label, **table[label]}
            for label in labels
            if isinstance(table[label], Mapping) and not find_key("isotope", table[label])
        }

    @model_validator(mode="after")
    def _normalize_spins(self) -> Self:
        labels = self._order_labels()
        self.entries.update({label: self.entries.pop(label) for label in labels})
        vars(self).update(spins=labels, j_hz=_normalize_couplings(self.j_hz, labels))
        for first, second in combinations(labels, 2):
            shifts_ppm = {self[first].ppm, self[second].ppm}
            if self[first].isotope == self[second].isotope and len(shifts_ppm - {None}) < 2:
                raise ValueError(f"{first} and {second} share a channel, so they need different values of ppm")
        for label, spin in self.items():
            if label in ISOTOPES and label != spin.isotope:
                raise ValueError(f"the spin labelled {label} has isotope = {spin.isotope!r}; give it another label")
        return self

    def _order_labels(self) -> tuple[str, ...]:
        if not self.spins:
            return self._get_default_order()
        labels = tuple(find_key(label, self.entries) or label for label in self.spins)
        if sorted(labels) != sorted(self.entries):
            raise ValueError(f"spins is {list(self.spins[:20])}; expected each of {', '.join(self.entries)} once")
        return labels

    def _get_default_order(self) -> tuple[str, ...]:
        return tuple(sorted(self.entries, key=lambda label: -ISOTOPES[self[label].isotope].relative_gamma))

    @model_serializer(mode="wrap")
    def _omit_implied_keys(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Leave out what the labels imply. A return annotation would replace the JSON schema."""
        table = serialize(self)
        for label in table.keys() & ISOTOPES:
            table[label].pop("isotope", None)
        if len(self.isotopes) == len(self.labels) and self.labels == self._get_default_order():
            table.pop("spins", None)
        elif "name" in table:
            table["spins"] = list(self.labels)
        return table


def _normalize_couplings(j_hz: float | dict[str, float], labels: tuple[str, ...]) -> float | dict[str, float]:
    """Return `j_hz` with its pairs spelled and ordered as `labels`, or as one number for two spins."""
    example = f"{labels[0]}-{labels[1]}"
    if not isinstance(j_hz, dict):
        if len(labels) > 2:
            raise ValueError(
                f"j_hz is one number; for {len(labels)} spins expected a table [j_hz] with {example} = ..."
            )
        j_hz = {example: j_hz}
    pairs: dict[str, set[frozenset[str]]] = {}
    for pair in permutations(labels, 2):
        pairs.setdefault(_fold_pair_key("-".join(pair)), set()).add(frozenset(pair))
    couplings_hz: dict[frozenset[str], float] = {}
    for key, value_hz in j_hz.items():
        if len(matches := pairs.get(_fold_pair_key(key), ())) != 1:
            raise ValueError(f"j_hz: {key[:80]!r} is not one pair of the spins {', '.join(labels)}, such as {example}")
        if abs(value_hz) > MAX_COUPLING_HZ:
            raise ValueError(f"j_hz: {key} is {value_hz:g} Hz; the maximum magnitude is {MAX_COUPLING_HZ}")
        if couplings_hz.setdefault(next(iter(matches)), value_hz) != value_hz:
            raise ValueError(f"j_hz: {key} is given twice, with different values")
    for label in labels:
        if not any(abs(value_hz) >= MIN_COUPLING_HZ for pair, value_hz in couplings_hz.items() if label in pair):
            raise ValueError(f"j_hz: {label} has no coupling of {MIN_COUPLING_HZ} Hz or more; every spin needs one")
    table = {"-".join(pair): value for pair in combinations(labels, 2) if (value := couplings_hz.get(frozenset(pair)))}
    return table if len(labels) > 2 else table[example]


def _fold_pair_key(key: str) -> str:
    return "-".join(part.strip() for part in key.casefold().split("-"))


BUILT_IN = {
    str(table["name"]): Sample.model_validate(table)
    for table in (
        {
            "name": "formate",
            "j_hz": 195.0,
            "1H": {"ppm": 8.4, "t1_s": 1.6, "t2_s": 0.13},
            "13C": {"ppm": 171.0, "t1_s": 2.7, "t2_s": 0.06},
        },
        {"name": "chloroform", "j_hz": 215.15, "1H": {"ppm": 7.6}, "13C": {"ppm": 76.0}},
        {
            "name": "dimethyl phosphite",
            "j_hz": 697.4,
            "1H": {"ppm": 6.8, "t1_s": 4.0, "t2_s": 0.3},
            "31P": {"ppm": 11.0, "t1_s": 7.2, "t2_s": 0.5},
        },
    )
}


def find_built_in_sample(name: str) -> Sample | None:
    """Return the built-in sample `name`, in any letter case and with hyphens or underscores for spaces, or None."""
    return BUILT_IN.get(name.strip().lower().replace("-", " ").replace("_", " "))


def load_sample(sample: str | Path | Sample, relative_to: Path | None = None) -> Sample:
    """Return the built-in sample named `sample`, or the one at that path, relative to the file `relative_to`."""
    if isinstance(sample, Sample):
        return sample
    if built_in := find_built_in_sample(str(sample)):
        return built_in
    path = relative_to.parent / sample if relative_to else Path(sample)
    if not path.is_file():
        source = f"{relative_to}: " if relative_to else ""
        raise InputError(f"{source}the sample {str(sample)!r} is neither built in ({', '.join(BUILT_IN)}) nor a file")
    return Sample.load(path)

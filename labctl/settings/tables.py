"""Tables whose keys, besides any fields of a subclass, are isotope names or spin labels in any letter case."""

from collections.abc import ItemsView, Iterable, Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from labctl.settings.base import Settings, describe_unknown_key, find_key
from labctl.spin_system import ISOTOPES


class KeyedTable[T](Settings):
    """Entries of type `T`, which stand in the same TOML table as the fields."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, T] = Field(init=False)

    def __getitem__(self, key: str) -> T:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: str) -> bool:
        return find_key(key, self.entries) is not None

    @property
    def entries(self) -> dict[str, T]:
        """The entries without the fields, in the file's order."""
        return self.__pydantic_extra__

    def get(self, key: str) -> T | None:
        """Return the entry of `key`, in any letter case, or None."""
        entries = self.entries
        return entries[key] if key in entries else entries.get(find_key(key, entries) or key)

    def items(self) -> ItemsView[str, T]:
        return self.entries.items()

    @model_validator(mode="before")
    @classmethod
    def _drop_null_entries(cls, table: Any) -> Any:
        """JSON writes an absent entry as null."""
        if not isinstance(table, Mapping):
            return table
        field_keys = cls.get_field_keys()
        return {key: value for key, value in table.items() if value is not None or key in field_keys}


class IsotopeTable[T](KeyedTable[T]):
    """A table with an optional entry for each isotope."""

    @classmethod
    def _normalize_extra_key(cls, key: str, value: Any) -> str:
        if isotope := find_key(key, ISOTOPES):
            return isotope
        raise ValueError(describe_unknown_key(key, [*cls.get_field_keys(), *ISOTOPES], value))


class SpinTable[T](KeyedTable[T]):
    """A table with an optional entry for each spin label. Its owner checks the labels against the sample."""

    @classmethod
    def _normalize_extra_key(cls, key: str, value: Any) -> str:
        return find_key(key, ISOTOPES) or key.strip()


class BroadcastTable[T](KeyedTable[T]):
    """A table that may be given as one value, its `default`, which serves every key without an entry."""

    default: T | None = Field(None, exclude_if=lambda value: value is None)

    def get(self, key: str) -> T | None:
        """Return the entry of `key`, in any letter case, or else the default."""
        value = super().get(key)
        return self.default if value is None else value

    def broadcast_entries(self, keys: Iterable[str], table_name: str) -> Self:
        """Return a table with exactly the entries `keys`, or raise `ValueError` that names `table_name`."""
        entries = {key: self.get(key) for key in keys}
        if missing := [key for key, value in entries.items() if value is None]:
            raise ValueError(f"{table_name}.{missing[0]} is missing")
        return self.model_validate(entries)

    @model_validator(mode="before")
    @classmethod
    def _wrap_single_value(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | KeyedTable) else {"default": value}


class PerIsotope[T](BroadcastTable[T], IsotopeTable[T]):
    """One value for all isotopes, or a table by isotope."""


class PerSpin[T](BroadcastTable[T], SpinTable[T]):
    """One value for all spins, or a table by spin label."""

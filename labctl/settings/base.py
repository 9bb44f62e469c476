"""The base class of all settings: strict keys in any letter case, and errors of one line."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from labctl.errors import InputError

MAX_FILE_BYTES = 5_000_000
MIN_KEY_SIMILARITY = 0.7

# For a word from a fixed list.
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
# As typed on Windows or elsewhere.
PathText = Annotated[
    str, BeforeValidator(lambda path: path.replace("\\", "/") if isinstance(path, str) else path), Field(min_length=1)
]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class Settings(BaseModel):
    """A TOML table, validated and immutable."""

    # A command uses few of the classes, so each builds its validator on first use.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @classmethod
    @cache
    def get_field_keys(cls) -> tuple[str, ...]:
        """Return the keys of this table's fields, as they are spelled in a file."""
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    def from_table(cls, table: Mapping[str, Any], source: object) -> Self:
        """Validate `table`, or raise `InputError` with a message that begins with `source`."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"{source}: {_describe_errors(error.errors(), table)}") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and validate the TOML file at `path`."""
        return cls.from_table(read_toml(path), path)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        field_keys = cls.get_field_keys()
        normalized: dict[str, Any] = {}
        for key, value in table.items():
            spelling = find_key(str(key), field_keys) or cls._normalize_extra_key(str(key), value)
            if spelling.casefold() in normalized:
                raise ValueError(f"the key {spelling!r} is given twice")
            normalized[spelling.casefold()] = spelling, value
        return cls._fill_defaults(dict(normalized.values()))

    @classmethod
    def _normalize_extra_key(cls, key: str, value: Any) -> str:
        """Return the spelling of a `key` that names no field, or raise `ValueError`."""
        raise ValueError(describe_unknown_key(key, cls.get_field_keys(), value))

    @classmethod
    def _fill_defaults(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Return `table`, whose keys are normalized, with the defaults that depend on other keys."""
        return table


def find_key(key: str, known_keys: Iterable[str]) -> str | None:
    """Return the one of `known_keys` that equals `key` in any letter case, or None."""
    folded_key = key.strip().casefold()
    return next((known for known in known_keys if known.casefold() == folded_key), None)


def describe_unknown_key(key: str, known_keys: Iterable[str], value: Any = None) -> str:
    """Return the error message for `key` = `value`, with the nearest of `known_keys` if one is near.

    >>> describe_unknown_key("smaple", ["sample", "case"])
    "unknown key 'smaple'; the nearest known one is 'sample'"
    >>> describe_unknown_key("ds", ["sample", "case"], {})
    "unknown key 'ds'; expected one of sample, case"
    """
    spellings = {known.casefold(): known for known in known_keys}
    if nearest := get_close_matches(key.casefold()[:100], spellings, n=1, cutoff=MIN_KEY_SIMILARITY):
        return f"unknown key {key[:100]!r}; the nearest known one is {spellings[nearest[0]]!r}"
    hint = "" if isinstance(value, Mapping) else ". In a file, general keys go above its first [table]"
    return f"unknown key {key[:100]!r}; expected one of {', '.join(spellings.values())}{hint}"


def read_toml(path: Path) -> dict[str, Any]:
    """Return the table in the file at `path`, or raise `InputError`."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file has {size:,} bytes; a settings file may hold {MAX_FILE_BYTES // 10**6} MB")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "Save it as UTF-8, with straight quotes around text, decimal points, and forward slashes in paths"
        raise InputError(f"{path}: not valid TOML: {error}. {hint}") from None
    if not table:
        raise InputError(f"{path}: the file holds no settings")
    return table


def _describe_errors(errors: list[ErrorDetails], table: Mapping[str, Any]) -> str:
    if all(error["type"] == "missing" for error in errors):
        first, *others = (_format_location(error, table) for error in errors)
        return f"{first} is missing" + (f", and so is {', '.join(others[:20])}" if others else "")
    # Of a value that may take several forms, the deepest error is about the form that was meant.
    error = max(errors, key=lambda error: (len(error["loc"]), error["type"] == "value_error"))
    location = _format_location(error, table)
    if error["type"] == "missing":
        return f"{location} is missing"
    if error["type"] == "tuple_type" and location == "case":
        return "each case begins with [[case]], in double brackets"
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] != "value_error":
        cause = f"{cause[0].lower()}{cause[1:]}, not {str(error['input'])[:40]!r}"
    return f"{location}: {cause}" if location else cause


def _format_location(error: ErrorDetails, table: Mapping[str, Any]) -> str:
    """Return the dotted keys of `error`. Pydantic also lists the union members that it tried, which `table` lacks."""
    parts: list[str] = []
    value: Any = table
    for position, part in enumerate(error["loc"], 1):
        if isinstance(part, int) and isinstance(value, list | tuple) and part < len(value):
            parts.append(str(part + 1))
            value = value[part]
        elif isinstance(value, Mapping) and (key := find_key(str(part), map(str, value))) in value:
            parts.append(str(part))
            value = value[key]
        elif error["type"] == "missing" and position == len(error["loc"]):
            parts.append(str(part + 1) if isinstance(part, int) else part)
    return ".".join(parts)

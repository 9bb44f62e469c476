"""Bounds the size of a JSON result in a response. The complete one is a file to download."""

from typing import Any

from pydantic_core import to_json

MAX_COMPLETE_BYTES = 10**6  # A result up to this size is never abridged.
MAX_ABRIDGED_BYTES = 250_000
MAX_ARRAY_LENGTH = 256  # Holds the populations and lines of any sample.
LIST_LENGTHS = (100, 25, 5, 1)


def abridge_result(result: dict[str, Any]) -> dict[str, Any]:
    """Return the start of each list in `result`, without long arrays, and in `abridged` the lists' full lengths."""
    lengths = {key: len(value) for key, value in result.items() if _is_object_list(value)}
    for max_length in LIST_LENGTHS:
        abridged = abridge_value(result, max_length)
        if len(to_json(abridged)) <= MAX_ABRIDGED_BYTES:
            break
    return abridged | {"abridged": lengths}


def abridge_value(value: Any, max_length: int) -> Any:
    """Return `value` with at most `max_length` objects in each list, and without the keys of long arrays.

    >>> abridge_value({"results": [{"overlap": 0.9, "pattern": [0.5] * 300}] * 3}, 2)
    {'results': [{'overlap': 0.9}, {'overlap': 0.9}]}
    """
    if isinstance(value, dict):
        return {key: abridge_value(item, max_length) for key, item in value.items() if not _is_long_array(item)}
    return [abridge_value(item, max_length) for item in value[:max_length]] if _is_object_list(value) else value


def _is_object_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_long_array(value: Any) -> bool:
    size = 1
    while isinstance(value, list) and value and not isinstance(value[0], dict):
        size, value = size * len(value), value[0]
    return size > MAX_ARRAY_LENGTH and not isinstance(value, str)

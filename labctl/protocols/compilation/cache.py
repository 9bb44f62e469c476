"""Compiled results on disk, each in a JSON file that is named by a digest of all that it depends on."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic import TypeAdapter
from threadpoolctl import threadpool_limits

from analysis.output import write_atomically

CACHE_VERSION = 1  # Raise it when the compiler or the optimiser gives other results.

_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def get_cache_directory() -> Path:
    """Return the directory in the environment variable LABCTL_CACHE, or else the user's cache directory."""
    return Path(os.environ.get("LABCTL_CACHE") or user_cache_path("labctl", appauthor=False)) / "compiled"


def load_or_compute[T](result_type: type[T], key: object, compute: Callable[[], T]) -> T:
    """Return the stored `result_type` for the `repr` of `key`, or else store and return what `compute` gives.

    A damaged file is replaced. Where nothing can be written, every call computes.
    """
    adapter: TypeAdapter[T] = _get_adapter(result_type)
    digest = sha256(repr((CACHE_VERSION, key)).encode()).hexdigest()[:32]
    path = get_cache_directory() / f"{result_type.__name__}-{digest}.json"
    with suppress(OSError, ValueError):
        return adapter.validate_json(path.read_bytes())
    import_module("scipy.linalg")  # Its BLAS must be loaded before its threads can be limited.
    with threadpool_limits(1, "blas"):  # On a busy machine, threads slow these small matrices severalfold.
        result = compute()
    # Another process may be storing the same result.
    with suppress(OSError), write_atomically(path, path.with_suffix(f".{secrets.token_hex(4)}.partial")) as partial:
        partial.write_bytes(adapter.dump_json(result))
    return result

"""Numba's compiler, with its on-disk cache wherever a cache directory is writable."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function with `numba.njit(signature, **options)`."""

    def compile_function(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:  # Neither the installation nor the home directory is writable.
            return numba.njit(signature, **options)(function)

    return compile_function

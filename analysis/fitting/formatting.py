"""Numbers with error bars, as text."""

import math


def format_with_error(value: float, error: float) -> str:
    """Return `value` and `error` with the digits that the error supports.

    >>> format_with_error(195.01234, 0.0456)
    '195.012 ± 0.046'
    """
    if not 0 < error < math.inf:
        return f"{value:.6g}"
    error = max(error, abs(value) * 1e-9)
    exponent = math.floor(math.log10(error))
    if 1e-5 <= error < 1e3:
        decimal_count = max(1 - exponent, 0)
        return f"{value:.{decimal_count}f} ± {error:.{decimal_count}f}"
    return f"{value:.{math.floor(math.log10(max(abs(value), error))) - exponent + 1}e} ± {error:.1e}"

"""Cells of CSV files that are opened in a spreadsheet."""


def escape_formula(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if it is text that a spreadsheet would evaluate as a formula.

    >>> escape_formula("=1+1"), escape_formula(-2)
    ("'=1+1", -2)
    """
    is_formula = isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if is_formula else cell

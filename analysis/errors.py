"""The error that invalid data raises."""


class DataError(ValueError):
    """Data that cannot be read or fitted. The message is one line: the file, then the cause."""

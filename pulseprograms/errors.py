"""What a bad or unsafe program raises."""


class ProgramError(ValueError):
    """A sequence or program text that cannot be played."""


class LimitError(ProgramError):
    """A program that would exceed the probe's limits."""

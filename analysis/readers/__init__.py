"""From any vendor's files to a `Signal`. Each format has a module, and docs/formats.md lists their rules."""

from analysis.readers.discovery import Unreadable
from analysis.readers.loader import read_signal, read_signals
from analysis.readers.options import MissingDirection, MissingFrequency

__all__ = ["MissingDirection", "MissingFrequency", "Unreadable", "read_signal", "read_signals"]

"""Bruker pulse programs: the writer (`write_program`) and the parser (`read_program`)."""

from pulseprograms.bruker.program import Parameters, Program
from pulseprograms.bruker.reader import PhaseSigns, Scan, check_program, read_program
from pulseprograms.bruker.writer import write_program

__all__ = ["Parameters", "PhaseSigns", "Program", "Scan", "check_program", "read_program", "write_program"]

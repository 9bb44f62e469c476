"""Helpers that play sequences on the virtual console."""

from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.sample import BUILT_IN
from pulseprograms.bruker import write_program
from pulseprograms.sequence import Acquisition, Sequence

FORMATE = BUILT_IN["formate"]
CONFIG = VirtualInstrument().make_config(FORMATE)

TABLE_1 = [
    [[-1, 1]], [[1, -1]], [[1, -1]], [[-1, 1]], [[-1, 1], [1, -1]],
    [[-1, -1]], [[1, 1]], [[-1, -1]], [[1, 1]], [[-1, -1], [1, 1]],
]  # fmt: skip


def make_console(sample=FORMATE, seed=1, **imperfections):
    return VirtualSpectrometer(VirtualInstrument.model_validate(imperfections), sample, seed).console


def make_program(sequence, scan_count=None, recycle_s=13.5, config=CONFIG):
    return write_program(Acquisition("test", sequence, scan_count or sequence.cycle_length, recycle_s), config)


def simulate_program(program, **imperfections):
    """Return the mean density matrix as the receiver opens in the first scan."""
    return next(make_console(**imperfections).iterate_scans(program))[0].mean(axis=0)


def simulate_stages(stages, sample=FORMATE, **imperfections):
    config = VirtualInstrument().make_config(sample)
    program = make_program(Sequence(tuple(stages), sample.isotopes[0]), config=config)
    return simulate_program(program, sample=sample, **imperfections)

"""A spectrometer made of simulated hardware and a console that plays Bruker files on it."""

from labctl.instruments.virtual.spectrometer import VirtualSpectrometer

__all__ = ["VirtualSpectrometer"]

"""The back end for Bruker consoles, reached through TopSpin's Python 3 API or through a script."""

from labctl.instruments.topspin.spectrometer import TopSpinSpectrometer

__all__ = ["TopSpinSpectrometer"]

"""The back end for a SpinQ Gemini Lab: each scan is one task, a list of rf segments, in the queue on its tablet."""

from labctl.instruments.spinq.spectrometer import SpinQSpectrometer

__all__ = ["SpinQSpectrometer"]

"""The back end for a bench whose generator plays the sequence at an intermediate frequency (IF) and whose scope
records the FID."""

from labctl.instruments.visa.spectrometer import VisaSpectrometer

__all__ = ["VisaSpectrometer"]

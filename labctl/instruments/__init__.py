"""Spectrometers behind one small interface."""

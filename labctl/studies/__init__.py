"""Seeded sweeps that end in a table and a plot."""

"""Timings beside the peers. docs/performance.md has the figures and the method."""

"""A generator and a scope that serve SCPI on loopback, connected to simulated spins."""

from labctl.instruments.mocks.visa.faults import BenchFault
from labctl.instruments.mocks.visa.serving import mock_visa, serve_mock_bench

__all__ = ["BenchFault", "mock_visa", "serve_mock_bench"]

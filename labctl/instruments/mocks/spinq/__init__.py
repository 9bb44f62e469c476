"""A Gemini Lab's tablet that serves its protocol on loopback, connected to simulated spins."""

from labctl.instruments.mocks.spinq.serving import mock_spinq, serve_mock_tablet

__all__ = ["mock_spinq", "serve_mock_tablet"]

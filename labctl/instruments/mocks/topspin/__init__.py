"""A mock of TopSpin with a simulated console, reached by either route."""

from labctl.instruments.mocks.topspin.serving import MockTopSpin, mock_topspin

__all__ = ["MockTopSpin", "mock_topspin"]

"""Stopping the instrument after the worker that drove it has died."""

from labctl.instruments.connect import stop_instrument
from labctl.service.worker import EventCallback
from labctl.settings.instruments import load_instrument


def stop_acquisition(instrument: str, emit_event: EventCallback) -> None:
    """Stop any acquisition that labctl left running on the instrument whose file is `instrument`."""
    stop_instrument(load_instrument(instrument))

"""A Bruker console at which an operator runs our programs by hand."""

from typing import Literal

from labctl.settings.instruments.common import InstrumentSettings


class ManualInstrument(InstrumentSettings):
    kind: Literal["manual"] = "manual"

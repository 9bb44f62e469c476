"""All that a Bruker console is given for one acquisition."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from pulseprograms.config import MAX_CHANNEL_COUNT
from pulseprograms.errors import ProgramError

type Parameters = Mapping[str, float | str]


@dataclass(frozen=True)
class Program:
    """Program text, shape files by name, and parameters by their names in TopSpin scripts, such as "P 1".

    NUC1 to NUC3 say which data set to start from. They are never set, since that would not reroute the amplifiers.
    """

    text: str
    shapes: Mapping[str, str]
    parameters: Parameters

    @property
    def name(self) -> str:
        return str(self.parameters["PULPROG"])

    @property
    def isotopes(self) -> tuple[str, ...]:
        """The isotopes that are routed to f1, f2 and f3, as far as they are in use. The first is observed."""
        names = (str(self.parameters.get(f"NUC{number}", "off")) for number in range(1, MAX_CHANNEL_COUNT + 1))
        return tuple(takewhile(lambda name: name != "off", names))

    def get_number(self, parameter: str) -> float:
        """Return the value of `parameter`, or raise `ProgramError` if it has no numeric one."""
        try:
            return float(self.parameters[parameter])
        except KeyError, ValueError:
            raise ProgramError(f"{self.name}: the parameter {parameter} has no numeric value") from None

    def get_files(self) -> dict[str, str]:
        """Return the text and the shapes by their paths below a console's `exp/stan/nmr/lists`."""
        return {f"pp/user/{self.name}": self.text} | {f"wave/user/{name}": text for name, text in self.shapes.items()}

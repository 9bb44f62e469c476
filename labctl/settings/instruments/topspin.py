"""A Bruker console that labctl drives through TopSpin, on the console's own computer."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from labctl.settings.base import AnyCase, PathText
from labctl.settings.instruments.common import InstrumentSettings
from labctl.settings.tables import IsotopeTable

DirectoryText = Annotated[PathText, Field(pattern=r"^[^\x00-\x1f]*$")]


class TopSpinInstrument(InstrumentSettings):
    kind: Literal["topspin"] = "topspin"
    route: Annotated[Literal["api", "script"], AnyCase] = "api"
    installation: DirectoryText  # Contains exp/stan/nmr.
    data: DirectoryText  # The parent of new data sets.
    templates: IsotopeTable[DirectoryText]  # The data set to copy, by observed isotope.
    url: str = Field("localhost:3081", pattern=r"^[A-Za-z0-9.-]+:[0-9]{1,5}$")
    api_path: DirectoryText | None = None  # Contains Bruker's Python package, unless that is installed with labctl.
    timeout_s: float = Field(30, ge=0.1, le=3600)  # For a reply, and for data beyond their due time.
    mock_clock: bool = False  # Scans take no real time. Only a mock accepts it.

    @property
    def simulated(self) -> bool:
        return self.mock_clock

    def resolve_paths(self, path: Path) -> Self:
        def resolve_directory(directory: str) -> str:
            return (path.parent / Path(directory).expanduser()).resolve().as_posix()

        directories = {
            "installation": resolve_directory(self.installation),
            "data": resolve_directory(self.data),
            "templates": {isotope: resolve_directory(template) for isotope, template in self.templates.items()},
            "api_path": self.api_path and resolve_directory(self.api_path),
        }
        return self.from_table(self.model_dump() | directories, path)

    @model_validator(mode="after")
    def _check_templates(self) -> Self:
        if missing := [isotope for isotope in self.entries if isotope not in self.templates]:
            raise ValueError(f"templates.{missing[0]} is missing; expected a data set with NUC1 = {missing[0]}")
        return self

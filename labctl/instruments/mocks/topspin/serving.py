"""A mock's directory: an installation, a template for each isotope, and the instrument file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labctl.errors import InputError, InstrumentError
from labctl.instruments.mocks.instrument_file import claim_instrument_file, make_probe_tables, write_instrument_file
from labctl.instruments.mocks.topspin.application import SimulatedTopSpin
from labctl.instruments.mocks.topspin.jython import ScriptInterpreter
from labctl.instruments.mocks.topspin.routes import serve_api_route, serve_script_route
from labctl.instruments.virtual.hardware import Hardware
from labctl.settings.instruments.virtual import HardwareImperfections, VirtualInstrument
from labctl.settings.sample import Sample, load_sample

VERSIONS = {"4.3": (4, 3, 0), "3.6": (3, 6, 2)}
ROUTES = {"api": serve_api_route, "script": serve_script_route}


class MockTopSpin:
    """A mock in `directory`, with a channel for each isotope of `sample`.

    It behaves like TopSpin `version`, "4.3" or "3.6". `faults` are given as for `--fault`, `seed` seeds the noise,
    and `timeout_s` goes into the instrument file. The attribute `topspin` records data sets and dialogs.
    """

    def __init__(
        self,
        directory: str | Path,
        imperfections: HardwareImperfections | None = None,
        *,
        route: str = "api",
        version: str = "4.3",
        sample: str | Path | Sample = "formate",
        faults: Iterable[str] = (),
        seed: int = 0,
        timeout_s: float = 20.0,
    ) -> None:
        self.directory, self.route, self.timeout_s = Path(directory).resolve(), route, timeout_s
        imperfections = imperfections or HardwareImperfections.model_validate({})
        self.sample = load_sample(sample)
        self.sample.require_relaxation_times("a mock")
        hardware = Hardware(
            VirtualInstrument.model_validate({}).bind_sample(self.sample), self.sample, imperfections, seed
        )
        self.topspin = SimulatedTopSpin(
            self.directory / "topspin", VERSIONS[version], hardware, faults, late_reply_s=1.3 * timeout_s
        )

    @contextmanager
    def run_server(self) -> Iterator[Path]:
        """Serve the route in background threads, and yield the instrument file."""
        self.topspin.home.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.topspin.home / "mock.lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.directory}: a mock is already serving here; choose another directory") from None
        with lock:
            yield from self._serve_route(claim_instrument_file(self.directory))

    def run_script(self, path: str | Path, *arguments: str) -> list[str]:
        """Execute the TopSpin script at `path` as an operator who has the first template open and confirms dialogs.

        `arguments` default to the templates' experiment numbers. Return its messages, or raise its first error.
        """
        templates = [self.directory / template for template in self._create_installation().values()]
        interpreter = ScriptInterpreter(self.topspin, templates[0])
        try:
            interpreter.run_script(Path(path).resolve(), arguments or [template.name for template in templates])
        except SyntaxError:
            raise InputError(f"{path}: not a TopSpin script; expected the labctl_batch.py that labctl writes") from None
        except SystemExit:
            raise InstrumentError(f"{path}: the script was killed") from None
        if interpreter.errors:
            raise InstrumentError(f"{path}: {interpreter.errors[0]}")
        return interpreter.messages

    def _create_installation(self) -> dict[str, str]:
        """Write TopSpin's directories and the templates, and return the templates' relative paths by isotope."""
        templates = {
            isotope: f"topspin/data/templates/{expno}" for expno, isotope in enumerate(self.sample.isotopes, 1)
        }
        self.topspin.create_directories()
        for isotope, template in templates.items():
            self.topspin.write_template(self.directory / template, isotope)
        return templates

    def _serve_route(self, path: Path) -> Iterator[Path]:
        templates = self._create_installation()
        with ROUTES[self.route](self.topspin) as address:
            table = {"kind": "topspin", "name": "TopSpin mock", "route": self.route, "installation": "topspin"}
            timing = {"timeout_s": self.timeout_s, "mock_clock": True}
            tables = {"templates": templates, **make_probe_tables(self.sample)}
            write_instrument_file(path, {**table, "data": "topspin/data", **address, **timing, **tables})
            try:
                yield path
            finally:
                self.topspin.stop_acquisition()


@contextmanager
def mock_topspin(
    directory: str | Path, imperfections: HardwareImperfections | None = None, **options: Any
) -> Iterator[Path]:
    """Serve a mock in this process, and yield its instrument file. The arguments are those of `MockTopSpin`."""
    with MockTopSpin(directory, imperfections, **options).run_server() as path:
        yield path

"""A TopSpin mock with its instrument file and the real driver."""

import time
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from labctl.instruments.connect import create_driver
from labctl.instruments.mocks.topspin import MockTopSpin
from labctl.instruments.topspin import polling
from labctl.settings.instruments import load_instrument
from tests.labctl.instruments import samples

ROUTES = ("api", "script")


def make_thermal(observe="1H", scan_count=2):
    return samples.make_thermal(observe, scan_count)


def make_recall(cue=(-1, 0), observe="1H", **schedule):
    return samples.make_recall(cue, observe, preparation="spatial", **schedule)


def wait_until(condition):
    assert polling.wait_until(condition, time.time() + 60)


@dataclass
class ServedConsole:
    path: Path
    topspin: Any
    sample: Any

    def edit_file(self, **changes):
        self.path.write_text(tomli_w.dumps(tomllib.loads(self.path.read_text()) | changes))

    @property
    def config(self):
        return load_instrument(self.path).make_config(self.sample)

    def acquire_data_set(self, acquisition, name="staging", on_poll=lambda: None, config=None):
        """Acquire with a new driver, as a new process would."""
        directory = self.path.parent / name
        directory.mkdir(exist_ok=True)
        driver = create_driver(load_instrument(self.path), self.sample, 0)
        driver.acquire_data_set(acquisition, config or self.config, directory, on_poll)
        return directory


@contextmanager
def serve_console(directory, route="api", imperfections=None, **options):
    mock = MockTopSpin(directory, imperfections, route=route, **options)
    with mock.run_server() as path:
        yield ServedConsole(path, mock.topspin, mock.sample)

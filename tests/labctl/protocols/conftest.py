import pytest

import labctl


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return labctl.demo(tmp_path_factory.mktemp("demo"), seed=7)

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="package")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        pytest.skip("there is no chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """A tab that must meet no script error, break no content policy and send no request beyond loopback."""
    with browser.new_context() as context:
        errors = []
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        context.on("request", lambda request: "http://127.0.0.1:" in request.url[:22] or errors.append(request.url))
        yield context.new_page()
        assert not errors

from playwright.sync_api import expect

from tests.labctl.service.client import start_service
from tests.labctl.service.page.browsing import open_view


def test_a_wrong_token_is_reported_and_the_view_is_kept(page, service):
    page.goto(f"{service.address['url']}/#/runs")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#token .error")).to_contain_text("refused this token")
    page.keyboard.type(service.address["token"])
    page.keyboard.press("Enter")
    expect(page.locator("#runs")).to_be_visible()
    expect(page.locator("#instrument")).to_contain_text("simulated")


def test_a_new_tab_gets_the_token_from_an_open_one(page, service, finished_job):
    open_view(page, service, "recall")
    expect(page.locator("#instrument")).to_contain_text("simulated")
    tab = page.context.new_page()
    tab.goto(f"{service.address['url']}/#/runs/{finished_job['id']}")
    expect(tab.locator("#job .metadata")).to_contain_text("1 of 1 recognized")
    assert service.address["token"] not in tab.evaluate("JSON.stringify(localStorage)")


def test_a_view_opened_during_an_outage_recovers(page, tmp_path):
    with start_service(tmp_path, LABCTL_TOKEN="fixed") as service:
        open_view(page, service, "runs")
        expect(page.locator("#instrument")).to_contain_text("simulated")
    page.get_by_role("link", name="Calibration").click()
    expect(page.locator("#notice")).to_contain_text("doesn't answer")
    page.get_by_role("button", name="Calibrate").click()
    expect(page.locator("#calibration form > .error")).to_contain_text("doesn't answer")
    with start_service(tmp_path, port=service.base_url.port, LABCTL_TOKEN="fixed"):
        expect(page.locator("#calibration")).to_contain_text("no calibration yet")
        expect(page.locator("body")).not_to_contain_text("doesn't answer")
        expect(page.get_by_role("combobox", name="Sample")).to_have_value("formate")

import re

import pytest
import tomli_w
from playwright.sync_api import expect

from tests.labctl.service.client import LONG_RUN, ONE_CASE, start_service, wait_until
from tests.labctl.service.page.browsing import count_jobs, get_button, open_view
from tests.labctl.service.samples import THREE_SPINS

TABLE_1 = [
    ["(−1, 0)", "(−1, +1)", "(−1, −1)"],
    ["(+1, 0)", "(+1, −1)", "(+1, +1)"],
    ["(0, −1)", "(+1, −1)", "(−1, −1)"],
    ["(0, +1)", "(−1, +1)", "(+1, +1)"],
    ["(0, 0)", "(−1, +1)", "(+1, −1)", "(−1, −1)", "(+1, +1)"],
]


def fill_relaxation_times(page):
    for index in (0, 1):
        page.get_by_label("T1 (s)").nth(index).fill("2")
        page.get_by_label("T2 (s)").nth(index).fill("0.1")


def test_a_run_is_started_by_keyboard_and_table_1_arrives(page, service):
    page.goto(service.address["link"])
    expect(page.locator("#instrument")).to_contain_text("simulated")
    assert service.address["token"] not in page.url
    expect(page.get_by_alt_text("The pulse sequence")).to_be_visible()
    expect(get_button(page, "Start run")).to_be_enabled()
    page.locator("#experiment").get_by_label("Seed").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator("#job .metadata")).to_contain_text("10 of 10 recognized")
    expect(page.locator("#job .spectrum canvas")).to_have_count(20)
    expect(page.locator("#job .constants")).to_contain_text("195 Hz")
    get_labels = "rows => rows.map(row => [...row.querySelectorAll('.pattern')].map(cell => cell.ariaLabel))"
    assert page.locator(".overview tbody tr:has(.pattern)").evaluate_all(get_labels) == TABLE_1
    with page.context.expect_page() as opened:
        get_button(page, "Open report").click()
    expect(opened.value.get_by_role("heading", level=1)).to_contain_text("Pattern recognition")


def test_a_sample_without_relaxation_times_gets_fields_for_them_and_is_saved(page, service):
    open_view(page, service, "experiment")
    page.get_by_role("combobox", name="Sample").select_option("chloroform")
    expect(page.locator("#experiment input:invalid")).to_have_count(4)
    expect(get_button(page, "Start run")).to_be_disabled()
    fill_relaxation_times(page)
    expect(get_button(page, "Start run")).to_be_enabled()
    get_button(page, "Save sample").click()
    expect(page.locator(".constants")).to_contain_text("215.15 Hz")
    page.get_by_role("link", name="Calibration").click()
    page.reload()
    expect(page.get_by_role("combobox", name="Sample")).to_have_value("my chloroform")


@pytest.mark.slow
def test_a_typed_sample_is_calibrated_once_and_open_views_follow(page, tmp_path):
    (instrument := tmp_path / "console.toml").write_text('kind = "virtual"')
    spin = {"t1_s": 2.0, "t2_s": 0.1}
    with start_service(tmp_path / "runs", "--instrument", instrument) as service:
        sample = {"name": "my sample", "j_hz": 190.0, "1H": spin, "13C": spin}
        run_id = service.submit_job(json=LONG_RUN | {"sample": sample})
        wait_until(lambda: (service.runs_directory / run_id / "raw").exists())
        service.post(f"/api/runs/{run_id}/cancel")
        service.wait_for_job(run_id)
        open_view(page, service, f"runs/{run_id}")
        expect(get_button(page, "Resume")).to_be_visible()
        assert service.run_job("/api/calibrations", json={"sample": sample, "preset": "fast"})["stored"]
        expect(page.locator("#job .note")).to_contain_text(re.compile("can't be resumed.*calibration"))
        expect(get_button(page, "Resume")).to_have_count(0)

        page.get_by_role("link", name="Experiment").click()
        page.get_by_role("combobox", name="Sample").select_option("")
        fill_relaxation_times(page)
        page.get_by_label("J, ¹H–¹³C (Hz)").fill("200")
        expect(page.locator(".plan .error")).to_contain_text("calibration no longer holds")
        expect(page.locator(".plan .error")).not_to_contain_text(re.compile("labctl|--|toml"))
        page.get_by_role("link", name="Calibrate from this page").click()
        expect(page.locator("#calibration").get_by_label("J, ¹H–¹³C (Hz)")).to_have_value("200")
        page.locator("#calibration").get_by_label("Protocol").select_option("fast")
        get_button(page, "Calibrate").dblclick(delay=40)
        expect(page.locator("#job h1")).to_have_text("Calibration on my sample")
        page.get_by_role("link", name="Experiment").click()
        expect(get_button(page, "Start run")).to_be_enabled()
        assert count_jobs(service, "calibration") == 2


def test_a_double_click_resumes_once_and_another_clients_resume_is_followed(page, service):
    status = page.locator("#job .status")
    with service.block_instrument():
        job_id = service.submit_job(json=ONE_CASE)
        service.post(f"/api/runs/{job_id}/cancel")
        open_view(page, service, f"runs/{job_id}")
        get_button(page, "Resume").dblclick(delay=200)  # By the second click, Cancel is under the pointer.
        expect(status).to_contain_text("queued")
        assert service.get_job(job_id)["status"] == "queued"
        expect(page.locator("#job .error:visible")).to_have_count(0)
        get_button(page, "Cancel").click()
        expect(status).to_contain_text("cancelled")
        service.post(f"/api/runs/{job_id}/resume")
        expect(status).to_contain_text("queued")
    expect(page.locator("#job .metadata")).to_contain_text("1 of 1 recognized")


@pytest.mark.slow
def test_three_spins_are_loaded_compiled_and_run(page, service, tmp_path):
    spins = {"F1": -88.0, "F2": -113.2, "F3": -150.0}
    table = THREE_SPINS | {
        label: {"isotope": "19F", "ppm": ppm, "t1_s": 5, "t2_s": 0.8} for label, ppm in spins.items()
    }
    (path := tmp_path / "sample.toml").write_text(tomli_w.dumps(table))
    open_view(page, service, "experiment")
    page.get_by_role("combobox", name="Sample").select_option("")
    page.get_by_label("Load a file").set_input_files(path)
    get_button(page, "pattern 1, F2: +1").press("Space")
    get_button(page, "cue 1, F2: +1").press("Space")
    get_button(page, "Compile").click()
    expect(page.locator(".compilation progress")).to_be_visible()
    expect(get_button(page, "Start run")).to_be_enabled(timeout=900_000)
    expect(page.locator(".compilation td[data-name='Ground states']")).to_have_text("+−−")
    get_button(page, "Start run").click()
    expect(page.locator("#job .metadata")).to_contain_text("1 of 1 recognized", timeout=900_000)
    expect(page.locator("#job .case .pattern").last).to_have_text("+−−")

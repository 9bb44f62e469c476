import csv
import io
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.labctl.service.page.browsing import PHONE, get_button, has_horizontal_overflow, open_view


def test_three_spins_show_their_graded_answer(page, service, three_spin_job):
    page.set_viewport_size(PHONE)
    open_view(page, service, f"runs/{three_spin_job['id']}")
    pure, ambiguous = (page.locator("#job .case").nth(index) for index in (0, 1))
    expect(pure.get_by_role("img", name="(+1, −1, +1)")).to_be_visible()
    expect(pure.locator(".spectrum:has(canvas) b")).to_have_text(["F1", "F2", "F3"])
    expect(pure).to_contain_text("signal 1.0")
    expect(ambiguous).to_contain_text("most likely")
    assert not has_horizontal_overflow(page)


def test_a_mixture_is_never_called_a_superposition(page, service, finished_job):
    sample = {"name": "short T2", "j_hz": 140, "1H": {"t1_s": 5, "t2_s": 0.1}, "13C": {"t1_s": 5, "t2_s": 0.019}}
    request = {"sample": sample, "seed": 1, "case": [{"w": -1, "cue": [0, 0], "tomography": True}]}
    job = service.run_job(json=request)
    tomography = job["cases"][0]["tomography"]
    assert tomography["superposition"] is False
    for path in (f"runs/{job['id']}", f"compare/{job['id']}/{finished_job['id']}"):
        open_view(page, service, path)
        view = page.locator("main > section:visible")
        expect(view).to_contain_text("a mixture")
        expect(view).to_contain_text("coherence 0.")
        expect(view).not_to_contain_text("superposition")
    [row] = csv.DictReader(io.StringIO(service.get(f"/api/runs/{job['id']}/cases.csv").text))
    assert (float(row["coherence"]), row["superposition"]) == (pytest.approx(tomography["coherence"]), "False")


def test_markup_and_long_names_stay_text_within_a_phones_width(page, service, finished_job):
    name = '<img src="x" onerror="alert(1)">' + "W" * 150
    job = service.run_job(json={"case": [{"name": name, "w": -1, "cue": [-1, 0]}]})
    page.set_viewport_size(PHONE)
    open_view(page, service, "runs?kind=run")
    for job_id in (job["id"], finished_job["id"]):
        page.get_by_label(f"Compare {job_id}").check()
    assert not has_horizontal_overflow(page)
    get_button(page, "Compare 2").click()
    expect(page.locator("#compare")).to_contain_text("The verdicts agree in 1 of 1 shared case")
    assert not has_horizontal_overflow(page)
    page.locator("#compare").get_by_role("link", name=name).click()
    expect(page.locator("#job .name")).to_have_text(name)
    assert page.locator("img[src=x]").count() == 0 and not has_horizontal_overflow(page)


def test_a_search_survives_a_reload(page, service, three_spin_job, finished_job):
    open_view(page, service, "runs")
    page.get_by_label("Search").fill("FLUORINE.zip")
    page.locator("#runs").get_by_label("From").fill(str(date.today() - timedelta(days=1)))
    page.reload()
    expect(page.locator(".listing tbody a")).to_have_text([three_spin_job["title"]])
    expect(page.get_by_label("Search")).to_have_value("FLUORINE.zip")
    page.locator("#runs").get_by_label("From").fill(str(date.today() + timedelta(days=1)))
    expect(page.locator(".listing")).to_have_text("There are no such runs.")


def test_every_job_of_the_released_version_is_shown(page, released_service):
    expected = {"run": ".spectrum canvas", "fit": "td[data-name='J (Hz)']", "recall": ".pattern", "calibration": "dd"}
    jobs = released_service.get("/api/runs", params={"status": "done"}).json()["runs"][-5:]
    assert {job["kind"] for job in jobs} == expected.keys()
    for job in jobs:
        open_view(page, released_service, f"runs/{job['id']}")
        expect(page.locator("#job .metadata")).to_contain_text(job["id"])
        expect(page.locator(f"#job {expected[job['kind']]}").first).to_be_visible()

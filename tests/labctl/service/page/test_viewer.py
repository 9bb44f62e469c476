import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.analysis.readers.synthetic import make_fid, write_bruker_data_set
from tests.labctl.service.client import make_zip
from tests.labctl.service.page.browsing import (
    PHONE,
    count_jobs,
    drop_paths,
    get_button,
    has_horizontal_overflow,
    open_view,
)

# At 500 MHz with the carrier at 4 ppm: a triplet at 5 ppm with J = 7 Hz and area 4, and a singlet at 3 ppm with area 6.
LINES = [(493, 1), (500, 2), (507, 1), (-500, 6)]


def write_noisy_data_set(directory, rows):
    noise = np.random.default_rng(1).normal(0, 2e3, (*np.shape(rows), 2)) @ [1, 1j]
    return write_bruker_data_set(directory, (1e6 * rows + noise).round())


def drag_across(page, from_ppm, to_ppm):
    """Drag across a plot that shows 6 to 2 ppm."""
    page.locator(".spectrum-plot").scroll_into_view_if_needed()
    box = page.locator(".spectrum-plot .u-over").bounding_box()
    for ppm, action in ((from_ppm, page.mouse.down), (to_ppm, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] * (6 - ppm) / 4, box["y"] + 50, steps=2)
        action()


def read_number(locator):
    return float(locator.inner_text().split()[0].replace("−", "-"))


def test_a_dropped_directory_is_shown_integrated_and_fitted(page, service, tmp_path):
    directory = write_noisy_data_set(tmp_path / "12", make_fid(LINES, 4096, width_hz=1.5))
    open_view(page, service, "data")
    job_count = count_jobs(service, "fit")
    drop_paths(page, "#data .drop >> nth=0", directory)
    peaks = page.locator("[data-part=peaks] tbody button")
    expect(peaks).to_have_count(4)
    assert list(map(float, peaks.all_inner_texts())) == pytest.approx([5.014, 5, 4.986, 3], abs=1e-3)
    assert count_jobs(service, "fit") == job_count

    for count, limits_ppm in enumerate([(3.2, 2.8), (5.2, 4.8)], 1):
        drag_across(page, *limits_ppm)
        get_button(page, "Integrate").click()
        expect(page.locator("[data-part=integrals] tbody tr")).to_have_count(count)
    singlet, triplet = (read_number(page.locator("[data-part=integrals] td:nth-child(2)").nth(row)) for row in (0, 1))
    assert triplet / singlet == pytest.approx(4 / 6, abs=0.01)

    get_button(page, "Fit multiplet").dblclick(delay=60)
    expect(page.locator("#data td[data-name=Multiplicity]")).to_have_text("t")
    assert read_number(page.locator("#data td[data-name='J (Hz)']")) == pytest.approx(7, abs=0.05)
    assert count_jobs(service, "fit") == job_count + 1
    expect(page.locator("#data img.figure")).not_to_have_js_property("naturalWidth", 0)

    get_button(page, "Zoom in").click()
    expect(peaks).to_have_count(3)
    page.locator(".spectrum-plot").hover()
    expect(page.locator("#data output")).to_contain_text(re.compile(r"^(5\.0|4\.9)\d+ ppm"))
    page.locator(".spectrum-plot").press("Home")
    expect(peaks).to_have_count(4)
    with page.expect_download() as download:
        get_button(page, "Download the spectrum as CSV").click()
    assert len(download.value.path().read_text().splitlines()) > 8000


def test_a_series_without_delays_gets_a_field_for_them_by_keyboard(page, service, tmp_path):
    delays_s = np.array([0.05, 0.2, 0.5, 1, 2, 4, 8, 12])
    rows = np.outer(1 - 2 * np.exp(-delays_s / 1.5), make_fid(point_count=1024))
    (path := tmp_path / "t1.zip").write_bytes(make_zip(write_noisy_data_set(tmp_path / "20", rows)))
    page.set_viewport_size(PHONE)
    open_view(page, service, "data")
    page.get_by_label("Drop data here: choose files").set_input_files(path)
    expect(page.locator("[data-part=rows]")).to_contain_text("A series of 8 rows")
    expect(page.locator("[data-part=title]")).to_be_in_viewport()
    page.get_by_role("button", name="Select the peak at 4.6").press("Enter")
    get_button(page, "Fit T1").press("Enter")
    expect(page.locator("#data .job .error:visible")).to_contain_text("“Times of the rows”")
    expect(page.locator("#data .job")).not_to_contain_text("--times")
    page.get_by_label("Times of the rows").fill("; ".join(map(str, delays_s)).replace(".", ","))
    get_button(page, "Fit T1").press("Enter")
    assert read_number(page.locator("#data td[data-name='T1 (s)']")) == pytest.approx(1.5, abs=0.02)
    expect(page.locator("#data .job h2")).to_be_in_viewport()
    assert not has_horizontal_overflow(page)


def test_a_reference_is_removable_and_a_refused_upload_clears_everything(page, service, existing_run, tmp_path):
    raw = existing_run.directory / "raw"
    (document := tmp_path / "paper.pdf").write_bytes(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n")
    open_view(page, service, "data")
    drop_paths(page, "#data .drop >> nth=0", raw / "case01_1h")
    page.get_by_text("A doublet's signed lines").click()
    expect(page.get_by_label("J, roughly")).to_have_value("")
    page.get_by_label("J, roughly").fill("190")
    drop_paths(page, "#data .drop >> nth=1", raw / "ref_1h")
    expect(get_button(page, "Remove ref_1h")).to_be_visible()
    get_button(page, "Fit doublet").click()
    assert read_number(page.locator("#data td[data-name=Left]")) == pytest.approx(0.46, abs=0.03)
    get_button(page, "Remove ref_1h").click()
    get_button(page, "Fit doublet").click()
    expect(page.locator("#data .job")).to_contain_text("With no reference")

    drop_paths(page, "#data .drop >> nth=1", raw / "ref_1h")
    expect(get_button(page, "Remove ref_1h")).to_be_visible()
    page.get_by_label("Drop data here: choose files").set_input_files(document)
    expect(page.locator("#data [data-part=error]")).to_contain_text(re.compile(r"^paper\.pdf: .*PDF"))
    expect(page.locator("#data .job, #data .viewer:visible, #data [aria-label='Remove ref_1h']")).to_have_count(0)


def test_a_fid_without_a_frequency_gets_fields_for_what_it_lacks(page, service, tmp_path):
    fid = make_fid()
    table = np.c_[np.arange(len(fid)) / 2000, fid.real, fid.imag]
    np.savetxt(tmp_path / "fid.csv", table, "%.5f", ",", header="time_s,real,imag", comments="")
    open_view(page, service, "data")
    page.get_by_label("Drop data here: choose files").set_input_files(tmp_path / "fid.csv")
    error = page.locator("#data [data-part=error]")
    expect(error).to_contain_text(re.compile("“(Frequency|Axis)"))
    expect(error).not_to_contain_text("--")
    page.get_by_label("Frequency (MHz)").fill("500")
    page.get_by_role("combobox", name="Axis").select_option("false")
    page.get_by_label("Frequency (MHz)").blur()
    expect(page.locator("[data-part=peaks] tbody button").first).to_have_text(re.compile(r"0\.(600|599)"))


def test_a_run_file_is_offered_for_analysis(page, service, existing_run):
    open_view(page, service, "data")
    page.get_by_label("Drop data here: choose files").set_input_files(existing_run.run)
    get_button(page, "Analyse").click()
    expect(page.locator("#data .job .metadata")).to_contain_text("1 of 1 recognized")

import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.labctl.service.client import PATTERNS
from tests.labctl.service.page.browsing import (
    PHONE,
    count_jobs,
    drop_paths,
    get_button,
    has_horizontal_overflow,
    open_view,
)


def type_patterns(page, memory, cues, model):
    page.get_by_label("type the patterns").fill("\n".join(memory))
    page.get_by_label("type the cues").fill("\n".join(cues))
    page.get_by_role("combobox", name="Model").select_option(model)


def test_100_typed_neurons_show_the_pattern_numbered_as_typed(page, service):
    memory = ["".join(row) for row in np.random.default_rng(1).choice(list("+-"), (3, 100))]
    page.set_viewport_size(PHONE)
    open_view(page, service, "recall")
    type_patterns(page, memory, [memory[1][:60] + "?" * 40], "hopfield")
    job_count = count_jobs(service, "recall")
    get_button(page, "Recall").dblclick(delay=60)
    best = page.locator("#recall tbody tr").first
    expect(best.locator("[data-name=Pattern]")).to_have_text(memory[1])
    expect(best.locator("[data-name=Memory]")).to_have_text("pattern 2")
    expect(best).to_be_in_viewport()
    assert count_jobs(service, "recall") == job_count + 1 and not has_horizontal_overflow(page)


def test_each_of_several_cues_shows_its_notes_and_ties(page, service):
    open_view(page, service, "recall")
    type_patterns(page, ["++++--", "+-+-+-"], ["++++??", "??????"], "ground")
    get_button(page, "Recall").click()
    clear, blank = (page.locator("#recall tbody tr").nth(index) for index in (0, 1))
    expect(clear.locator("[data-name=Memory]")).to_have_text("pattern 1")
    expect(clear.locator(".warning")).to_have_count(0)
    expect(blank.locator(".warning")).to_contain_text("blank")
    expect(page.locator("#recall").get_by_text("Cue 2, tied")).to_have_count(3)  # Both patterns and their negatives.


def test_a_sequence_is_recalled(page, service):
    open_view(page, service, "recall")
    type_patterns(page, ["++++----", "+-+-+-+-", "++--++--"], ["++++--??"], "ground")
    page.get_by_text("More options").click()
    page.get_by_label("Sequence steps").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("#recall td[data-name=Memory]")).to_have_text(["pattern 2", "pattern 3", "pattern 1"])


def test_a_wrong_file_is_removed_and_a_cue_of_another_size_gets_a_field(page, service, tmp_path):
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n")
    with Image.open(PATTERNS / "letters" / "K.png") as image:
        image.resize((2 * image.width, 2 * image.height)).save(tmp_path / "large.png")
    open_view(page, service, "recall")
    drop_paths(page, "#recall .drop >> nth=0", PATTERNS / "letters")
    page.get_by_label("Drop the cues here: choose files").set_input_files(tmp_path / "paper.pdf")
    expect(get_button(page, "Remove letters")).to_be_visible()
    get_button(page, "Recall").click()
    error = page.locator("#recall .job .error:visible")
    expect(error).to_contain_text(re.compile(r"paper\.pdf: .*PDF"))

    get_button(page, "Remove paper.pdf").click()
    page.get_by_label("Drop the cues here: choose files").set_input_files(tmp_path / "large.png")
    get_button(page, "Recall").click()
    expect(error).to_contain_text("“Image size”")
    expect(page.get_by_label("Image size")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Image size").fill(f"{image.width}x{image.height}")
    get_button(page, "Recall").click()
    expect(page.locator("#recall td[data-name=Memory]").first).to_have_text("K.png")
    expect(page.locator("#recall img.figure")).not_to_have_js_property("naturalWidth", 0)


def test_a_file_that_changed_on_disk_is_asked_for_again(page, service, tmp_path):
    (path := tmp_path / "cue.txt").write_text("+++")
    open_view(page, service, "recall")
    page.get_by_role("combobox", name="Model").select_option("hopfield")
    page.get_by_label("Drop the cues here: choose files").set_input_files(path)
    get_button(page, "Recall").click()
    expect(page.locator("#recall .job")).to_contain_text("the cue has 3 points")
    path.write_text("+-+-+-+-+-+-????")
    get_button(page, "Recall").click()
    expect(page.locator("#recall form > .error")).to_have_text(
        "cue.txt has changed on disk since it was chosen. Choose it again."
    )
    expect(page.locator("#recall .job")).to_have_count(0)
    page.get_by_label("Drop the cues here: choose files").set_input_files(path)
    get_button(page, "Recall").click()
    expect(page.locator("#recall td[data-name=Memory]").first).to_have_text("pattern 2")

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from labctl.memory import recall

PATTERNS = Path(__file__).parents[3] / "data" / "patterns"
APPENDIX_A, LETTERS, DAMAGED = (PATTERNS / name for name in ("appendix-a.txt", "letters", "damaged.png"))


def test_a_cue_may_begin_with_a_minus(cli):
    finished = cli("recall", APPENDIX_A, "--cue", "--+-?", "--memory", "projector", "--model", "ground", "--json")
    (best,) = finished.json["results"]
    assert (best["pattern"], best["probability"], best["memory_index"]) == ([-1, -1, 1, -1, 1], 1, 2)


def test_the_defaults_restore_a_damaged_image(cli, tmp_path):
    finished = cli("recall", LETTERS, "--cue", DAMAGED, "--out", tmp_path / "out.png", "--plot", tmp_path / "plot.png")
    assert "K.png" in finished.out.splitlines()[1]
    restored, stored = (np.array(Image.open(path)) > 127 for path in (tmp_path / "out.png", LETTERS / "K.png"))
    assert np.array_equal(restored, stored)
    assert (tmp_path / "plot.png").stat().st_size


@pytest.mark.parametrize(("model", "rule"), [("hopfield", None), ("ground", "projector")])
def test_images_are_converted_to_neurons(model, rule):
    assert recall(LETTERS, DAMAGED, model=model, rule=rule).results[0].name == "K.png"


def test_a_directory_of_cues_gives_one_result_each(cli):
    cues = cli("recall", LETTERS, "--cue", LETTERS, "--top", 1, "--json").json["cues"]
    assert [cue["results"][0]["name"] for cue in cues] == [cue["cue"] for cue in cues] == [f"{c}.png" for c in "AEHKNZ"]


@pytest.mark.parametrize("picture", ["answer", "landscape", "path", "spectrum", "time"])
@pytest.mark.parametrize(
    "options",
    [{"rule": "hebb"}, {"rule": "similarity", "driver": "projector", "schedule": "optimal", "dephasing": 0.1}],
)
def test_pictures_and_json(picture, options):
    result = recall(APPENDIX_A, "--+??", **options, time=5, shots=10, spectrum=picture == "answer")
    assert all(axes.has_data() for axes in result.plot(picture).axes)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json()


def test_outputs_replace_labctls_own_files_but_never_an_input(cli, tmp_path):
    options = "--out", tmp_path / "out.png", "--plot", tmp_path / "plot.png"
    assert [cli("recall", LETTERS, "--cue", DAMAGED, *options).status for _ in range(2)] == [0, 0]
    assert "is the input" in cli("recall", LETTERS, "--cue", tmp_path / "out.png", *options, "--force").err


def test_no_other_file_is_overwritten(cli, tmp_path):
    (tmp_path / "mine.png").write_text("mine")
    finished = cli("recall", LETTERS, "--cue", DAMAGED, "--plot", tmp_path / "mine.png")
    assert (finished.status, (tmp_path / "mine.png").read_text()) == (1, "mine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cue", "+-"], "2 points"),
        (["--cue", "missing.txt"], "missing.txt"),
        (["--cue", "-----", "--time", "-1"], "positive"),
        (["--cue", "-----", "--time", "1e30"], "would take"),
        (["--cue", "-----", "--gamma", "nan"], "gamma"),
        (["--cue", "-----", "--time", "20", "--steps", "2"], "too few"),
        (["--cue", "-----", "--model", "hopfield", "--memory", "projector"], "no projector memory"),
        (["--cue", "?????", "--model", "holographic"], "no known point"),
    ],
)
def test_invalid_input_gives_a_one_line_error(cli, options, message):
    finished = cli("recall", APPENDIX_A, *options, "--json")
    assert (finished.status, finished.out, finished.err.count("\n")) == (1, "", 1)
    assert message in finished.err


def test_an_ignored_option_is_reported(cli):
    assert "ignores time" in cli("recall", APPENDIX_A, "--cue", "-----", "--model", "ground", "--time", 3).err

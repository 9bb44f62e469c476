import numpy as np
import pytest
from PIL import Image

from labctl.errors import USER_ERRORS, InputError
from labctl.memory import Limits, parse_patterns, recall
from labctl.memory.reading import read_patterns


@pytest.mark.parametrize(
    "text",
    [
        "+-+\n--+",
        "+ - +\r\n\r\n- - +\r\n",
        "\ufeff1,-1,1\n-1,-1,+1",
        "My patterns\nn1;n2;n3\n1,0;-1,0;1,0;\n;;\n-1;-1;1",
        "# a comment\n1\t−1\t1  # another\n-1\t-1\t1",
        "[1, -1, 1]\n'-1.0e0' '-1' '1'",
        "+- +\n-- +",
        "0,1,2\n1,-1,1\n-1,-1,1",
    ],
)
def test_every_text_format_gives_the_same_memory(text, tmp_path):
    (tmp_path / "memory.csv").write_bytes(text.encode())
    assert read_patterns(tmp_path / "memory.csv", "memory").values.tolist() == [[1, -1, 1], [-1, -1, 1]]


@pytest.mark.parametrize(
    "cue", ["-+?", "-+0", "-1 1 0", "-1,1,nan", "-1, 1, ?", [-1, 1, np.nan], np.array([[-1, 1, 0]])]
)
def test_every_notation_for_unknown(cue):
    assert np.isnan(recall(["-+-"], cue, model="ground").cue).tolist() == [False, False, True]


def test_zeros_and_ones_are_neurons():
    result = recall(["1100", "1010"], "10??", model="ground")
    assert [match.memory_index for match in result.results] == [1]
    assert "0 represents" in result.notes[0]


@pytest.mark.parametrize(
    ("memory", "cue", "message"),
    [
        (["++-", "+-"], "++-", "line 2: 2 points, but line 1 has 3"),
        ([[1, 1], [1]], "++", "differ in length"),
        ("", "+", "no pattern"),
        (np.empty((0, 4)), "++++", r"shape \(0, 4\)"),
        (["++-", "+x-"], "++-", r"line 2: '\+x-' is not a number"),
        (["x,1,-1", "1,1,1"], "++-", "line 1: 'x'"),
        (["n/a,1,-1", "1,1,1"], "++-", "pattern 1 has an unknown"),
        (["#DIV/0!,1,-1", "1,1,1"], "++-", "line 1"),
        (["(1),1,(1)"], "++-", "line 1"),
        (["++-", "+?-"], "++-", "pattern 2 has an unknown"),
        (["++-"], "++", "has 2 points, but .* have 3"),
        (["++-"], "1 2 1", r"cue of \+, - and \?"),
        (["1 0 -1"], "++-", "patterns of ±1"),
        ([[1, np.inf]], "++", "infinite"),
    ],
)
def test_bad_patterns_get_a_clear_message(memory, cue, message):
    with pytest.raises(InputError, match=message):
        recall(memory, cue, model="ground")


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_values_beyond_single_precision_are_refused(unit):
    with pytest.raises(InputError, match="scale them"):
        recall(np.array([[1, 2], [2, 1]]) * unit, [1, 2])


def test_a_repeated_pattern_is_stored_once_and_the_others_keep_their_indices():
    result = recall(["++--", "++--", "+-+-"], "+???", model="ground", rule="similarity")
    assert {match.memory_index: round(match.probability, 9) for match in result.results} == {0: 0.5, 2: 0.5}
    assert "stored once" in result.notes[0]


def test_parsed_text_is_never_a_path(tmp_path):
    (tmp_path / "cue.txt").write_text("++")
    with pytest.raises(InputError):
        parse_patterns(str(tmp_path / "cue.txt"))


def test_colour_depth_and_transparency(tmp_path):
    grey = np.array([[0, 255], [51, 102]], np.uint8)
    Image.fromarray(grey).convert("RGB").save(tmp_path / "a.BMP")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "b.png")
    Image.fromarray(np.dstack([grey, np.array([[255, 0], [255, 255]], np.uint8)])).save(tmp_path / "c.png")
    (tmp_path / "notes.txt").write_text("not an image")
    images = read_patterns(tmp_path, "memory")
    assert images.names == ("a.BMP", "b.png", "c.png")
    np.testing.assert_array_equal(images.values, [grey, grey, [[0, np.nan], [51, 102]]])


def test_images_of_different_sizes_need_a_size(tmp_path):
    Image.linear_gradient("L").save(tmp_path / "a.png")
    Image.radial_gradient("L").resize((40, 30)).save(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"b.png: 40×30 pixels.*--size"):
        recall(tmp_path, tmp_path / "b.png")
    assert recall(tmp_path, tmp_path / "b.png", size=(8, 6)).results[0].name == "b.png"


@pytest.mark.parametrize("name", ["memory.png", "memory.npy", "memory.txt"])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00\x80"])
def test_the_error_names_a_corrupt_file(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(USER_ERRORS, match=name):
        read_patterns(tmp_path / name, "memory")


def test_a_small_file_of_a_huge_image_is_refused_before_it_is_unpacked(tmp_path):
    Image.new("1", (4000, 4000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="GiB"):
        read_patterns(tmp_path / "huge.png", "cue", limits=Limits(memory_bytes=2**26))


PHOTOS = np.random.default_rng(0).integers(1, 256, (4, 20, 24), np.uint8)
LOWER_HALF = np.broadcast_to(np.arange(20)[:, None] >= 10, (20, 24))


@pytest.mark.parametrize("model", ["holographic", "hopfield"])
@pytest.mark.parametrize(
    "cue",
    [
        PHOTOS[2] / 255,
        np.dstack([PHOTOS[2]] * 3),
        np.dstack([PHOTOS[2] / 255] * 3 + [~LOWER_HALF]),
        np.ma.masked_array(np.where(LOWER_HALF, PHOTOS[0], PHOTOS[2]), LOWER_HALF),
        [np.ma.masked_array(np.where(LOWER_HALF, PHOTOS[0], PHOTOS[2]), LOWER_HALF)],
        Image.fromarray(PHOTOS[2]).convert("RGB").quantize(),
    ],
    ids=["to 1", "colour", "transparent", "masked", "masked in a list", "palette"],
)
def test_in_memory_images_are_converted_to_grey_levels(cue, model):
    result = recall(list(PHOTOS), cue, model=model)
    assert result.results[0].memory_index == 2
    assert model == "hopfield" or result.recalled == pytest.approx(PHOTOS[2], abs=8)


def test_size_scales_arrays_too():
    doubled = PHOTOS[1].repeat(2, axis=0).repeat(2, axis=1)
    result = recall([PHOTOS[0], doubled], PHOTOS[1], size=(12, 10))
    assert (result.recalled.shape, result.results[0].overlap) == ((10, 12), pytest.approx(1))


@pytest.mark.parametrize(
    ("cue", "note"),
    [(PHOTOS[2] * ~LOWER_HALF, "50% of a cue is 0"), (255 - PHOTOS[2], "negative of pattern 2"), (PHOTOS[2], None)],
)
def test_a_misleading_cue_gets_a_note_in_print(cue, note):
    printed = repr(recall(PHOTOS, cue))
    assert note in printed if note else "Note" not in printed


def test_a_multi_frame_image_is_rejected(tmp_path):
    first, second = (Image.fromarray(255 * np.eye(4, k=k, dtype=np.uint8)) for k in (0, 1))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"stack\.tif: it holds several frames"):
        read_patterns(tmp_path / "stack.tif", "memory")

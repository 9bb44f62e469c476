"""Cues and tables that could be read in more than one way."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from labctl.errors import InputError
from labctl.memory import parse_patterns, recall

LETTERS = Path(__file__).parents[3] / "data" / "patterns" / "letters"
MEMORY = ["++--++--", "++++++++", "+-+-+-+-"]


def get_cue(memory, cue):
    return np.nan_to_num(recall(memory, cue, model="ground").cue).astype(int).tolist()


@pytest.mark.parametrize("memory", [["+--+", "++++"], ["1001", "1111"], np.array([[1, -1, -1, 1], [1, 1, 1, 1]])])
@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("1001", [1, -1, -1, 1]),
        ("10?1", [1, -1, 0, 1]),
        ("00??", [-1, -1, 0, 0]),
        ("1, 0, NA, 1", [1, -1, 0, 1]),
        (["TRUE,FALSE,FALSE,TRUE"], [1, -1, -1, 1]),
        (np.array([True, False, False, True]), [1, -1, -1, 1]),
        (np.array([1, 0, 0, 1], np.uint8), [1, -1, -1, 1]),
        ("+00+", [1, 0, 0, 1]),
        ("+ 0 0 +", [1, 0, 0, 1]),
        ("1 0 -1 1", [1, 0, -1, 1]),
    ],
)
def test_the_notation_defines_zero(memory, cue, expected):
    assert get_cue(memory, cue) == expected


@pytest.mark.parametrize("cue", ["1,1,0,0,1,1,0,0", "1 1 0 0 1 1 0 0", [1, 1, 0, 0, 1, 1, 0, 0]])
def test_ambiguous_zeros_are_refused_with_both_spellings(cue):
    with pytest.raises(InputError, match=r"\+\+--\+\+-- if 0 is the neuron −1, or \+\+\?\?\+\+\?\? if"):
        recall(MEMORY, cue, model="ground")


@pytest.mark.parametrize("model", ["ground", "holographic"])
@pytest.mark.parametrize("separator", ["", ","])
def test_a_binary_cue_never_recalls_another_pattern_than_its_signs(separator, model):
    refused_count = 0
    for seed in range(40):
        bits = np.random.default_rng(seed).integers(2, size=(3, 10))
        memory = ["".join(np.where(row, "+", "-")) for row in bits]
        try:
            actual = recall(memory, separator.join(map(str, bits[0])), model=model).results[0]
        except InputError:
            refused_count += 1
        else:
            assert actual.memory_index == 0 or recall(memory, memory[0], model=model).results[0].memory_index != 0
    assert refused_count < (40 if separator else 1)


def test_a_numeric_cue_stays_partial_where_both_readings_agree():
    assert get_cue(["+-", "-+"], "1,0") == [1, 0]


@pytest.mark.parametrize(
    "text",
    [
        ",0,1,2\n0,1,-1,1\n1,-1,-1,1\n2,1,1,-1",
        ",a,b,c\n7,1.0,-1.0,1.0\n3,-1.0,-1.0,1.0\n12,1.0,1.0,-1.0",
        "Unnamed: 0,0,1,2\n0,1,-1,1\n1,-1,-1,1\n2,1,1,-1",
        "0,1,-1,1\n1,-1,-1,1\n2,1,1,-1",
        ",pattern\n0,+-+\n1,--+\n2,++-",
        '"","V1","V2","V3"\n"1",1,-1,1\n"2",-1,-1,1\n"3",1,1,-1',
        '"";"V1";"V2";"V3"\n"1";1;-1;1\n"2";-1;-1;1\n"3";1;1;-1',
        '"V1" "V2" "V3"\n"1" 1 -1 1\n"2" -1 -1 1\n"3" 1 1 -1',
        "name,n1,n2,n3\ncat,1,-1,1\ndog,-1,-1,1\nowl,1,1,-1",
        "n1,n2,n3\n[-],[-],[-]\n1,-1,1\n-1,-1,1\n1,1,-1",
        "cat,+-+\ndog,--+\nowl,++-",
        "1,2,3\n1,-1,1\n-1,-1,1\n1,1,-1",
        ",,,,\n,1,-1,1,\n,-1,-1,1,\n,1,1,-1,\n,,,,",
    ],
)
def test_tables_from_pandas_r_and_spreadsheets_give_the_same_memory(text):
    assert parse_patterns(text).values.tolist() == [[1, -1, 1], [-1, -1, 1], [1, 1, -1]]


@pytest.mark.parametrize(
    "text",
    [
        ",1,-1,,",
        "\t1\t-1\t\t",
        ";1;-1;;;;",
        "NA,1,-1,NA,NA",
        "#N/A,1,-1,#N/A,None",
        ",0,1,2,3,4\n0,,1.0,-1.0,,",
        ",0\n0,\n1,1.0\n2,-1.0\n3,\n4,",
        '"","V1","V2","V3","V4","V5"\n"1",NA,1,-1,NA,NA',
        '"V1" "V2" "V3" "V4" "V5"\n"1" NA 1 -1 NA NA',
        '"x"\n"1" NA\n"2" 1\n"3" -1\n"4" NA\n"5" NA',
    ],
)
def test_missing_cells_of_a_cue_are_unknown(text):
    assert get_cue(["++--+"], parse_patterns(text)) == [0, 1, -1, 0, 0]


def test_a_first_column_of_analogue_values_is_data():
    assert parse_patterns("1,5,3\n2,3,1\n3,1,2").shape == (3,)


@pytest.mark.parametrize(
    ("memory", "cue"), [(["110", "1010"], "0110"), (["0110", "1010"], "110"), (["1.1001E+15", "1.0101E+15"], "1")]
)
def test_lost_leading_zeros_are_named(memory, cue):
    with pytest.raises(InputError, match="leading zeros"):
        recall(memory, cue)


def test_a_binary_file_is_no_pattern_file(tmp_path):
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.4\n1 0 obj\n")
    with pytest.raises(InputError, match="a PDF document, not a pattern file"):
        recall(tmp_path / "paper.pdf", "+")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("grey", [64, 128, 160, 192])
@pytest.mark.parametrize("model", ["holographic", "hopfield"])
def test_grey_paint_on_a_letter_is_unknown(model, grey, suffix, tmp_path):
    pixels = np.array(Image.open(LETTERS / "K.png").convert("L"))
    pixels[len(pixels) // 2 :] = grey
    Image.fromarray(pixels).save(tmp_path / f"cue{suffix}", quality=90)
    result = recall(LETTERS, tmp_path / f"cue{suffix}", model=model)
    assert result.results[0].name == "K.png"
    assert np.isnan(result.cue).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("grey", [40, 128, 230])
def test_grey_paint_on_a_photograph_is_unknown(grey):
    photos = np.array([data.camera()[y : y + 40, 200:240] for y in range(80, 400, 40)])
    for index, photo in enumerate(photos):
        result = recall(photos, np.where(np.arange(40) < 25, np.uint8(grey), photo))
        assert (result.results[0].memory_index, result.results[0].overlap) == (index, pytest.approx(1, abs=1e-3))
        assert "painted" in result.notes[0]


def test_uniform_greys_that_belong_to_the_image_stay_known():
    icons = np.random.default_rng(0).choice([0.0, 100, 255], (4, 4, 4)).repeat(6, axis=1).repeat(6, axis=2)
    faded_letter = np.array(Image.open(LETTERS / "K.png").convert("L")) * 0.6 + 50
    for memory, cue in (icons, icons[1]), (icons, icons[1] * 0.8), (LETTERS, faded_letter):
        assert not np.isnan(recall(memory, cue).cue).any()


@pytest.mark.parametrize(("cue", "note"), [("????????", "blank"), ("++??++??", "tie")])
def test_an_undetermined_recall_has_a_note(cue, note):
    assert note in recall(MEMORY, cue, model="ground").notes[-1]

import numpy as np
import pytest
from pytest import approx
from skimage import data, filters

from benchmarks.gabor import cut_tiles, distort_tiles
from labctl.errors import InputError
from labctl.memory import Hologram, gabor, recall


def test_magnitudes_are_those_of_a_direct_convolution():
    image = data.camera()[200:248, 240:288].astype(float)
    actual = gabor.compute_gabor_magnitudes(image[None]).reshape(3, 6, 24, 24)
    for scale, orientation in (0, 0), (1, 2):
        parts = filters.gabor(image - image.mean(), 1 / gabor.WAVELENGTHS[scale], orientation * np.pi / 6)
        expected = np.hypot(*parts)[1::2, 1::2]
        assert actual[scale, orientation] == approx(expected, abs=0.02 * expected.max())


def test_shifted_and_unevenly_lit_tiles_are_recognized_and_restored():
    tiles, shifted = cut_tiles([data.camera()])
    cues, indices = distort_tiles(shifted), np.arange(len(tiles))
    results = recall(tiles, cues, coding="gabor", top=1)
    assert np.mean([result.results[0].memory_index for result in results] == indices) > 0.85
    assert np.mean(Hologram(tiles, centered=True).recall(cues).nearest == indices) < 0.6
    assert np.mean(np.all(results.recalled == tiles, axis=(1, 2))) > 0.85


@pytest.mark.parametrize("shape", [(48, 48), (20, 30), (150, 100)])
def test_a_half_unknown_cue_of_any_size_restores_its_image(shape):
    images = np.array([data.camera()[y : y + shape[0], 200 : 200 + shape[1]] for y in range(80, 360, 40)], float)
    cue = images[3].copy()
    cue[:, shape[1] // 2 :] = np.nan
    result = recall(images, cue, coding="gabor")
    assert result.results[0].memory_index == 3
    assert result.recalled == approx(images[3])


def test_rows_are_refused():
    with pytest.raises(InputError, match="gabor coding stores real images"):
        recall(["++--", "+-+-"], "++??", coding="gabor")

import tracemalloc

import numpy as np
import pytest
from pytest import approx

from labctl.errors import InputError
from labctl.memory import Hologram, recall

CODINGS = ["amplitude", "phase", "both"]


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def encode_values(values, coding):
    scores = (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)
    waves = np.exp(2j * np.pi / (1 + np.exp(-scores)))
    return normalize_rows({"amplitude": values, "phase": waves, "both": np.abs(scores) * waves}[coding])


@pytest.mark.parametrize("coding", CODINGS)
def test_coefficients_and_cross_talk_follow_the_paper(coding):
    rng = np.random.default_rng(0)
    patterns = rng.normal(2, 3, (5, 60))
    cue = patterns[2] + rng.normal(size=60)
    waves = encode_values(patterns, coding)
    c = waves.conj() @ encode_values(cue, coding)
    actual = Hologram(patterns, coding).recall(cue)
    assert actual.coefficients[0] == approx(c, abs=1e-5)
    assert actual.cross_talk[0] == approx(np.linalg.norm(c @ waves - c[2] * waves[2]) / abs(c[2]), rel=1e-4)


def test_the_output_is_the_holograms_product_with_a_complex_cue():
    rng = np.random.default_rng(0)
    waves = normalize_rows(rng.normal(size=(4, 30)) + 1j * rng.normal(size=(4, 30)))
    result = recall(waves, 1j * waves[1])
    assert result.recalled == approx(waves.T @ waves.conj() @ (1j * waves[1]), abs=1e-5)
    assert (result.results[0].memory_index, result.results[0].coefficient) == (1, approx(1j, abs=1e-5))


@pytest.mark.parametrize("coding", CODINGS)
def test_half_a_cue_finds_one_of_2048_patterns(coding):
    memory = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (2048, 4096))
    expected = [0, 77, 2047]
    answers = recall(memory, memory[expected] * (np.arange(4096) < 2048), model="holographic", coding=coding)
    assert [answer.results[0].memory_index for answer in answers] == expected


@pytest.mark.parametrize("coding", CODINGS)
def test_the_largest_overlap_classifies_the_digit(coding):
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    images = normalize_rows(digits.data - digits.data.mean(axis=1, keepdims=True))
    nearest = Hologram(images[:1000], coding).recall(images[1000:]).nearest
    assert np.mean(digits.target[nearest] == digits.target[1000:]) >= 0.95


@pytest.mark.parametrize("coding", CODINGS)
def test_projection_removes_the_blur_of_correlated_patterns(coding):
    images = pytest.importorskip("sklearn.datasets").load_digits().data[:10]
    blurred, sharp = (
        Hologram(images, coding, projection, centered=True).recall(images) for projection in (False, True)
    )
    assert blurred.cross_talk.min() > 0.3
    assert sharp.cross_talk.max() < 1e-4
    assert sharp.recalled == approx(images, abs=0.01)


def test_a_partial_cue_restores_the_image_independently_of_the_unknown_area():
    images = np.random.default_rng(0).uniform(0, 50, (6, 12, 12))
    images[4, 6:] += 200  # Bright where the cue is unknown, which must not count against it.
    cues = np.array([images[4], images[1]])
    cues[0, 6:] = cues[1, :, :5] = np.nan
    for answer, index in zip(recall(images, cues), [4, 1], strict=True):
        assert (answer.results[0].memory_index, answer.results[0].overlap) == (index, approx(1, abs=1e-3))
        assert answer.recalled == approx(images[index], abs=0.01)


@pytest.mark.parametrize("coding", CODINGS)
def test_a_pattern_is_distinguished_from_its_negative(coding):
    assert recall(["++--+-", "--++-+"], "--++??", coding=coding).results[0].memory_index == 1


@pytest.mark.parametrize("projection", [False, True])
def test_memory_grows_with_the_patterns_and_not_with_their_square(projection):
    patterns = np.random.default_rng(0).normal(size=(3, 100_000)).astype(np.float32)
    tracemalloc.start()
    nearest = Hologram(patterns, projection=projection).recall(patterns[1]).nearest
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert nearest.tolist() == [1]
    assert peak < 12 * patterns.nbytes


def test_only_a_cue_may_be_unknown():
    with pytest.raises(InputError, match="pattern 1 holds NaN"):
        Hologram([[1, 2, 3], [1, np.nan, 3]])

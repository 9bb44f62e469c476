"""How often each coding recognizes a tile of a photograph that is shifted by two pixels and lit unevenly.

The filters were chosen on scikit-learn's photographs. scikit-image's are held out.
"""

import numpy as np
from PIL import Image

from labctl.memory import recall

SIDE, SHIFT = 48, 2
HELD_OUT = {
    "photographs": ("astronaut", "camera", "chelsea", "coffee", "rocket"),
    "textures": ("brick", "grass", "gravel"),
}


def cut_tiles(photos: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey tiles of `photos` whose standard deviation exceeds 15, and the same tiles shifted."""
    pairs = []
    for photo in photos:
        grey = np.asarray(Image.fromarray(photo).convert("L"), float)
        for top in range(0, grey.shape[0] - SIDE - SHIFT + 1, SIDE):
            for left in range(0, grey.shape[1] - SIDE - SHIFT + 1, SIDE):
                pairs.append([grey[top + shift :, left + shift :][:SIDE, :SIDE] for shift in (0, SHIFT)])
    tiles, shifted = np.array([pair for pair in pairs if pair[0].std() > 15]).swapaxes(0, 1)
    return tiles, shifted


def distort_tiles(tiles: np.ndarray) -> np.ndarray:
    """Apply a gain of 0.4 to 1.6 across `tiles`, and an offset of ±60 levels down them."""
    return tiles * np.linspace(0.4, 1.6, SIDE) + np.linspace(-60, 60, SIDE)[:, None]


def measure_codings(name: str, photos: list[np.ndarray]) -> None:
    tiles, shifted = cut_tiles(photos)
    for label, cues in ("unclipped", distort_tiles(shifted)), ("8-bit", distort_tiles(shifted).clip(0, 255).round()):
        for coding in "amplitude", "gabor":
            results = recall(tiles, cues, coding=coding, top=1)
            accuracy = np.mean([result.results[0].memory_index == index for index, result in enumerate(results)])
            print(f"{name}, {len(tiles)} tiles, {label}, {coding}: {accuracy:.1%}")


if __name__ == "__main__":
    from skimage import data
    from sklearn.datasets import load_sample_images

    measure_codings("scikit-learn", load_sample_images().images)
    for kind, names in HELD_OUT.items():
        measure_codings(f"scikit-image {kind}", [getattr(data, name)() for name in names])

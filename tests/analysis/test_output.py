import errno
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from analysis.errors import DataError
from analysis.figures import Figure
from analysis.output import MARK, save_figure, write_output, write_output_text


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf", ".jpg"])
def test_a_figure_replaces_only_a_figure_of_labctl(tmp_path, suffix):
    path, figure = tmp_path / f"thesis{suffix}", Figure(figsize=(1, 1))
    figure.savefig(path)
    original = path.read_bytes()
    with pytest.raises(DataError, match=f"thesis{suffix}: .*--force"):
        save_figure(figure, path)
    assert path.read_bytes() == original
    save_figure(figure, path, force=True)
    save_figure(figure, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() != original


def test_a_document_that_embeds_a_figure_is_not_that_figure(tmp_path):
    save_figure(Figure(), tmp_path / "figure.pdf")
    (tmp_path / "thesis.pdf").write_bytes(
        b"%PDF-1.5\n%\xd0\xd4\xc5\xd8\n" + (tmp_path / "figure.pdf").read_bytes()[20:]
    )
    with pytest.raises(DataError, match="--force"):
        save_figure(Figure(), tmp_path / "thesis.pdf")


@pytest.mark.parametrize("suffix", [".npy", ".png", ".bmp", ".tiff"])
def test_arrays_and_images_are_marked_and_still_load(tmp_path, suffix):
    path, pixels = tmp_path / f"a{suffix}", np.arange(12, dtype=np.uint8).reshape(3, 4)
    for _ in range(2):
        with write_output(path) as partial, partial.open("wb") as file:
            np.save(file, pixels) if suffix == ".npy" else Image.fromarray(pixels).save(file, suffix[1:])
    assert np.array_equal(np.load(path) if suffix == ".npy" else Image.open(path), pixels)


def test_text_is_replaced_if_it_is_empty_or_has_the_signature_or_the_mark(tmp_path):
    path = tmp_path / "a.txt"
    path.touch()
    for text in ("a,b\n1,2\n", f"# {MARK}\n", "other\n"):
        write_output_text(path, text, signature="a,b\n")
    with pytest.raises(DataError, match="--force"):
        write_output_text(path, "", signature="a,b\n")
    with pytest.raises(DataError, match="this is the input"):
        write_output_text(path, "", force=True, inputs=[tmp_path / "absent", path])


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    with pytest.raises(DataError, match="--force"), write_output(tmp_path / "a.csv") as partial:
        partial.write_text("ours")
        (tmp_path / "a.csv").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_killed_write_keeps_the_old_file_and_does_not_block_a_retry(tmp_path):
    path = tmp_path / "a.txt"
    write_output_text(path, f"old, {MARK}")
    script = (
        "import os, sys, analysis.output as o\nwith o.write_output(sys.argv[1]) as p: p.write_text('ne'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_text().startswith("old") and len(list(tmp_path.iterdir())) == 2
    write_output_text(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_a_full_disk_names_the_output(tmp_path):
    with pytest.raises(OSError) as failure, write_output(tmp_path / "a.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (failure.value.filename, list(tmp_path.iterdir())) == (str(tmp_path / "a.csv"), [])

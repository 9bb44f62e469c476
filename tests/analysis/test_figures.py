import io

from PIL import Image

import labctl


def test_a_notebook_gets_an_image_of_a_plot():
    figure = labctl.recall(["++--", "+-+-"], "+-??").plot()
    image = Image.open(io.BytesIO(figure._repr_png_()))
    assert image.size == tuple(figure.get_size_inches() * figure.dpi // 1)

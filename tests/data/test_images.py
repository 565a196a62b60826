import io

import numpy as np
import pytest
from PIL import Image

from su_jax import InputError
from su_jax.data import images
from tests import tiny

RGB = Image.fromarray(tiny.images(1, side=40)[0, :30])
GREY = np.asarray(RGB.convert("L"))


def decoded(image, kind="PNG", size=None, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return images.decode(buffer.getvalue(), size).astype(int)


@pytest.mark.parametrize(
    ("image", "kind", "expected", "tolerance"),
    [
        (RGB.convert("L"), "PNG", GREY[..., None], 0),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", GREY[..., None], 0),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "TIFF", GREY[..., None], 0),
        (RGB.quantize(), "PNG", RGB, 8),
        (RGB.convert("RGBA"), "PNG", RGB, 0),
        (RGB.convert("CMYK"), "JPEG", RGB, 6),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 0)), "PNG", 255, 0),
        (Image.new("LA", (4, 4), (0, 128)), "PNG", 127, 0),
    ],
)
def test_any_mode_looks_as_a_viewer_shows_it(image, kind, expected, tolerance):
    found = decoded(image, kind)
    assert found.shape[-1] == 3
    assert np.abs(found - np.asarray(expected)).mean() <= tolerance


def test_exif_rotation_is_applied():
    (exif := Image.Exif())[0x0112] = 6
    np.testing.assert_array_equal(decoded(RGB, exif=exif), np.rot90(RGB, -1))


@pytest.mark.parametrize("shape", [(128, 188), (20, 500)])
def test_resizing_keeps_the_centre_and_the_proportions(shape):
    margin = (shape[1] - shape[0]) // 2 - 3
    pixels = np.pad(np.full((shape[0], shape[0] + 6), 200, np.uint8), [(0, 0), (margin, margin)])
    assert (decoded(Image.fromarray(pixels), size=(299, 299)) == np.full((299, 299, 3), 200)).all()


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1199)
    with pytest.raises(InputError, match="limit of 1,199 pixels"):
        decoded(RGB)
